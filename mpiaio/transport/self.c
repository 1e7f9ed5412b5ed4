/* The transport from a process to itself: a frame is delivered as it is sent. */
#include "transports.h"

enum { PIECE = 16384 };

Link *self_link_new(void) {
    Link *link = allocate_record(sizeof(Link));
    link->table = &SELF_TRANSPORT, link->fragment = 1 << 20;
    return link;
}

static bool send_frame(Link *link) {
    const Frame *frame = &link->frame;
    int64_t offset = frame->offset, end = offset + frame->header.length;
    link_begin(link, &frame->header);
    if (offset == end) return true;
    /* If the receive's buffer overlaps the payload, this moves the payload to a copy. */
    char *destination = link_destination(link);
    const char *contiguous = buffer_contiguous(frame->payload, offset, end - offset);
    if (contiguous) {
        link_take(link, contiguous, end - offset);
    } else if (destination) {
        buffer_read(frame->payload, offset, destination, end - offset);
        link_take(link, NULL, end - offset);
    } else {
        for (char piece[PIECE]; offset < end; offset += PIECE) {
            int64_t size = smaller(PIECE, end - offset);
            buffer_read(frame->payload, offset, piece, size);
            link_take(link, piece, size);
        }
    }
    return true;
}

static void free_link(Link *link) { free(link); }

const TransportTable SELF_TRANSPORT = {
    .size = sizeof(Transport),
    .free_link = free_link,
    .send = send_frame,
};
