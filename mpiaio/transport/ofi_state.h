/* The state of the libfabric transport, and what its files offer each other.
 *
 * All links of a process share one endpoint. docs/design/transports.md has the protocol. */
#pragma once
#include "../core/matching.h"
#include "ofi_endpoint.h"
#include "transports.h"

enum {
    LARGEST_PIECE = 65536, /* of a payload in one packet: an eager message fits */
    RECEIVE_BUFFERS = 16,
    KIND_BITS = 2, /* of a packet's stamp. The others count the packets of frames */
};

typedef enum {
    PACKET_FRAME,  /* a header, and the first piece of its payload */
    PACKET_OFFER,  /* a header, and a RemoteBuffer from which its payload can be read */
    PACKET_PIECE,  /* more of that payload */
    PACKET_STATUS, /* it has no place in the order of the others, and the engine never sees it */
} PacketKind;

/* What one side of a link tells the other. The numbers only grow, so the latest status says all.
 * Offers are numbered in the order in which they are made. */
typedef struct Status {
    uint64_t answered;  /* the peer's last PACKET_OFFER that it is finished with */
    uint64_t taken;     /* the last of those that it has read. It wants the others in pieces */
    uint64_t withdrawn; /* its own offers up to this one are void */
    uint64_t released;  /* it has stopped reading the peer's offers up to this one */
    uint32_t probes;    /* how often it has asked for a status */
    uint32_t sent;      /* how many packets of frames it has sent. This and the next wrap */
    uint32_t delivered; /* how many of the peer's it has delivered */
    uint32_t confirmed; /* how many CONFIRMED frames were among those */
} Status;

typedef struct Packet {
    uint64_t token; /* the link's secret, without which the packet is dropped */
    union {
        Header header;
        Status status; /* which ends before `header.stamp` */
    };
    char payload[];
} Packet;

/* Anything that the provider completes begins with this. */
typedef struct Posted {
    FiContext context;
    enum { POSTED_RECEIVE, POSTED_SEND, POSTED_READ } kind;
    struct OfiLink *link; /* NULL for a receive, and once the link has ended */
    Node node;
} Posted;

typedef struct Ofi {
    Transport transport;
    Endpoint *endpoint;
    Table links_by_token;
    List busy; /* the links that `progress` must look at, though nothing may complete for them */
    List idle_receives, idle_sends[2]; /* packet buffers; for sends, small and large ones */

    /* Those from `next` on are yet to be handled. They are here because a delivery may begin a
     * wait for the peer, which goes on with them. */
    FiCompletion completions[RECEIVE_BUFFERS];
    int next, count;
    bool is_waiting; /* in such a wait, when nothing may be delivered to the engine */

    uint64_t last_offer; /* of any link, so that a peer's two links share no token */
    int transfers;       /* the offers and the reads of all links */
    List unaudited;      /* the links whose peers are to be asked at `audit_at` */
    int64_t audit_at;    /* or 0 */
    uint32_t passes;
    int64_t active_at; /* roughly when there was last work to do; 0 for just now */
    int64_t timer_at;  /* 0 unless the timer is set, or has expired and is still readable */
} Ofi;

typedef struct OfiLink {
    Link link;
    Endpoint *endpoint;
    char address[LONGEST_ADDRESS];
    uint64_t destination; /* that address's number in the endpoint's table */
    uint64_t token;
    Entry by_token;
    Node in_busy, in_unaudited;
    Status ours, theirs;
    bool owes_status;
    int is_reached; /* a packet has come. It may be read without the mutex */
    bool is_opener;
    int64_t probed_at;

    int socket;
    bool socket_has_ended;
    bool peer_has_closed; /* its kernel said so, whereas a socket that timed out proves nothing */
    int64_t ended_at;     /* when the socket or the provider failed, or 0 */
    int64_t quiet_since;
    int quiet_passes;

    /* Sending. */
    enum { FRAME_IS_NEW, SEND_HEADER, SEND_OFFER, AWAIT_ANSWER, SEND_PIECES } stage;
    int64_t written; /* of the frame's payload */
    RemoteBuffer frame_offer;
    uint32_t confirmations_due;
    List sends; /* the packet buffers that the provider has */
    int64_t bytes_in_flight;
    List offers;
    int offer_count;
    uint64_t last_offer;

    /* Receiving. */
    int audits_failed; /* in a row, for lack of the next packet */
    uint32_t lacked;   /* that packet's number */
    List held;         /* copies of the packets that could not be delivered as they came */
    int64_t unread;    /* of the payload that is being delivered */
    List reads;
    int posted_reads;
} OfiLink;

static inline Ofi *transport_of(OfiLink *self) { return (Ofi *)self->link.transport; }

/* ofi.c */
/* See that `progress` looks at the link soon, even if everybody goes to sleep. */
void ofi_attend(OfiLink *self);
void ofi_wake_now(Ofi *ofi);
/* Ask the peer, soon and then again, whether it has all the packets that were sent. */
void ofi_audit(OfiLink *self);
/* Nothing more is sent on it, and it ends once the packets that are on their way have come.
 * `error` is the provider's, or 0. */
void ofi_fail(OfiLink *self, int error);
void ofi_close_endpoint(Ofi *ofi); /* every link fails */
/* Look whether its socket has ended, and wait this long for that. */
void ofi_watch_socket(OfiLink *self, int64_t duration);
void ofi_deliver(OfiLink *self, const Packet *packet, int64_t payload_size);

/* ofi_packets.c */
bool ofi_make_buffers(Ofi *ofi);
void ofi_post_receives(Ofi *ofi);
/* Handle a bounded number of completions. False if there were none. */
bool ofi_take_completions(Ofi *ofi);
/* False if the link cannot take it now. It is attended to when that may have changed. */
bool ofi_send_packet(OfiLink *self, PacketKind kind, const Buffer *payload, int64_t offset,
                     int64_t size);
void ofi_send_status(OfiLink *self); /* if one is owed */
bool ofi_deliver_held(OfiLink *self);
void ofi_forget_packets(OfiLink *self);

/* ofi_reads.c. The first five are entries of the table. */
bool ofi_expose(Link *link, const char *payload, int64_t size, RemoteBuffer *remote);
void ofi_conceal(Link *link, uint64_t token);
void ofi_withdraw(Link *link, uint64_t token);
bool ofi_start_get(Link *link, Message *message, const RemoteBuffer *from, char *into,
                   int64_t size);
void ofi_stop_writing(Link *link, Message *message);
/* For the frame that is being delivered. */
void ofi_take_offer(OfiLink *self, const RemoteBuffer *offer);
void ofi_read_completed(Posted *read, int error);
void ofi_review_withdrawal(OfiLink *self);
bool ofi_progress_reads(OfiLink *self);
/* Whether the provider should be given more time to end the reads of a link that has failed. */
bool ofi_reads_may_end(OfiLink *self);
/* For an endpoint that is about to close. */
void ofi_close_regions(OfiLink *self);
/* For a link that ends: afterwards, neither side touches the other's memory. */
void ofi_end_reads(OfiLink *self);
