/* Remote reads over libfabric: the sender offers a payload, and the receiver reads it into place.
 *
 * A read cannot be cancelled. So when the engine needs a buffer back early, on either side, the
 * transport waits until the read is over. That takes only the peer's transport, never its engine,
 * and such a wait answers the peers meanwhile. So two processes may wait for each other. */
#include <errno.h>
#include <sched.h>
#include <sys/socket.h>

#include "ofi_state.h"

enum {
    MOST_OFFERS = 64, /* each may pin its payload, however long its receive takes to come */
    MOST_POSTED_READS = 4,
};

/* In nanoseconds. */
static const int64_t WAIT_SPIN = 200000, LONGEST_WAIT_PAUSE = 2000000;
static const int64_t LAST_WITHDRAWAL = 1000000000; /* for a peer that is given up on to answer */
/* For the provider to end a read of a link that has failed: if no more can come, and otherwise. */
static const int64_t READ_WITHOUT_SOURCE = 500000000, READ_WITH_SOURCE = 5000000000;

typedef struct {
    Node in_link;
    uint64_t number;
    FiRegion *region;
} Offer;

typedef struct {
    Posted posted;
    enum { READ_QUEUED, READ_POSTED, READ_DONE, READ_FAILED } state;
    Message *message; /* of a get, or NULL for the payload of the frame that is being delivered */
    RemoteBuffer from;
    char *into;
    int64_t size;
    FiRegion *region;
} Read;

#define each_read(read, self) list_each(read, &(self)->reads, Read, posted.node)

/* ---- Waiting ---- */

static void wait_a_moment(OfiLink *self, int64_t began) {
    Ofi *ofi = transport_of(self);
    ofi->is_waiting = true;
    bool worked = ofi_take_completions(ofi);
    ofi->is_waiting = false;
    list_each(other, &ofi->busy, OfiLink, in_busy) ofi_send_status(other);
    ofi_wake_now(ofi); /* for what has come meanwhile, and is yet to be delivered */
    int64_t waited = nanoseconds() - began;
    if (!worked && waited < WAIT_SPIN) sched_yield();
    else ofi_watch_socket(self, worked ? 0 : smaller(waited / 64, LONGEST_WAIT_PAUSE));
}

/* ---- The sender ---- */

bool ofi_expose(Link *link, const char *payload, int64_t size, RemoteBuffer *remote) {
    OfiLink *self = (OfiLink *)link;
    if (self->offer_count >= MOST_OFFERS || self->ended_at) return false;
    FiRegion *region = endpoint_register(self->endpoint, payload, size, OFI_REMOTE_READ);
    if (!region) return false;
    Offer *offer = allocate_record(sizeof(Offer));
    offer->number = self->last_offer = ++transport_of(self)->last_offer, offer->region = region;
    list_append(&self->offers, &offer->in_link);
    self->offer_count++, transport_of(self)->transfers++;
    remote->address = endpoint_remote_address(self->endpoint, payload);
    remote->key = region->key, remote->token = offer->number;
    return true;
}

static Offer *find_offer(OfiLink *self, uint64_t number) {
    list_each(offer, &self->offers, Offer, in_link)
        if (offer->number == number) return offer;
    return NULL;
}

static void drop_offer(OfiLink *self, Offer *offer) {
    close_object(offer->region);
    list_remove(&offer->in_link);
    self->offer_count--, transport_of(self)->transfers--;
    free(offer);
}

void ofi_conceal(Link *link, uint64_t token) {
    Offer *offer = find_offer((OfiLink *)link, token);
    if (offer) drop_offer((OfiLink *)link, offer);
}

/* All of them, so that the peer has only one number to remember. It asks again for the payloads
 * that it has yet to read. */
static void withdraw_offers(OfiLink *self, int64_t patience) {
    self->ours.withdrawn = self->last_offer, self->owes_status = true;
    ofi_attend(self);
    for (int64_t began = nanoseconds(); self->theirs.released < self->last_offer &&
                                        !self->ended_at && nanoseconds() - began < patience;)
        wait_a_moment(self, began);
    /* If the peer is alive, this keeps it from trusting what it reads from now on. */
    if (self->theirs.released < self->last_offer) shutdown(self->socket, SHUT_WR);
    list_each(offer, &self->offers, Offer, in_link) drop_offer(self, offer);
}

void ofi_withdraw(Link *link, uint64_t token) {
    OfiLink *self = (OfiLink *)link;
    if (find_offer(self, token ? token : self->frame_offer.token)) withdraw_offers(self, INT64_MAX);
}

/* ---- The receiver ---- */

static bool start_read(OfiLink *self, Message *message, const RemoteBuffer *from, char *into,
                       int64_t size) {
    if (from->token <= self->theirs.withdrawn || self->ended_at) return false;
    Read *read = allocate_record(sizeof(Read));
    read->posted.kind = POSTED_READ, read->posted.link = self;
    read->message = message, read->from = *from, read->into = into, read->size = size;
    list_append(&self->reads, &read->posted.node);
    transport_of(self)->transfers++;
    return true;
}

static void post_reads(OfiLink *self) {
    Endpoint *endpoint = self->endpoint;
    each_read(read, self) {
        if (self->posted_reads == MOST_POSTED_READS || self->ended_at) return;
        if (read->state != READ_QUEUED) continue;
        if (endpoint_needs_registration(endpoint) && !read->region &&
            !(read->region = endpoint_register(endpoint, read->into, read->size, OFI_READ))) {
            read->state = READ_FAILED;
            ofi_attend(self);
            continue;
        }
        ssize_t result = endpoint->ep->rma->read(
            endpoint->ep, read->into, read->size, read->region ? read->region->mem_desc : NULL,
            self->destination, read->from.address, read->from.key, read);
        if (result == -EAGAIN) return ofi_attend(self);
        if (result) return ofi_fail(self, -result);
        read->state = READ_POSTED, self->posted_reads++;
    }
}

bool ofi_start_get(Link *link, Message *message, const RemoteBuffer *from, char *into,
                   int64_t size) {
    if (!start_read((OfiLink *)link, message, from, into, size)) return false;
    post_reads((OfiLink *)link);
    return true;
}

static void answer_offer(OfiLink *self, uint64_t number, bool taken) {
    self->ours.answered = number, self->owes_status = true;
    if (taken) self->ours.taken = number;
    list_include(&transport_of(self)->busy, &self->in_busy);
}

void ofi_take_offer(OfiLink *self, const RemoteBuffer *offer) {
    char *into = link_lend_destination(&self->link);
    if (into && start_read(self, NULL, offer, into, self->unread)) return post_reads(self);
    link_filled(&self->link, 0);
    answer_offer(self, offer->token, false);
}

void ofi_review_withdrawal(OfiLink *self) {
    uint64_t withdrawn = self->theirs.withdrawn;
    bool is_reading = false;
    if (self->ours.released == withdrawn) return;
    each_read(read, self) {
        if (read->from.token > withdrawn) continue;
        if (read->state == READ_QUEUED) read->state = READ_FAILED;
        is_reading |= read->state == READ_POSTED;
    }
    if (!is_reading) self->ours.released = withdrawn, self->owes_status = true;
}

void ofi_read_completed(Posted *posted, int error) {
    Read *read = (Read *)posted;
    OfiLink *self = posted->link;
    if (!self) return free(read);
    if (error) ofi_fail(self, error);
    else
        ofi_watch_socket(self, 0); /* a sender that has ended the link may have changed the bytes */
    read->state = self->ended_at ? READ_FAILED : READ_DONE;
    self->posted_reads--;
    ofi_review_withdrawal(self);
    list_include(&transport_of(self)->busy, &self->in_busy);
}

/* Take it from its link. If the provider still has it, its completion frees it. */
static void drop_read(OfiLink *self, Read *read) {
    list_remove(&read->posted.node);
    transport_of(self)->transfers--;
    close_object(read->region);
    if (read->state == READ_POSTED) read->posted.link = NULL, self->posted_reads--;
    else free(read);
}

static Read *first_finished(OfiLink *self) {
    int unfinished = 0;
    each_read(read, self) {
        if (read->state >= READ_DONE) return read;
        if (++unfinished > MOST_POSTED_READS) break; /* the others' turn comes after these */
    }
    return NULL;
}

bool ofi_progress_reads(OfiLink *self) {
    bool worked = false;
    for (Read *read; (read = first_finished(self)); worked = true) {
        Message *message = read->message;
        uint64_t number = read->from.token;
        bool got = read->state == READ_DONE;
        drop_read(self, read);
        if (message) {
            message_got(message, got);
            continue;
        }
        int64_t size = got ? self->unread : 0;
        self->unread -= size;
        answer_offer(self, number, got);
        link_filled(&self->link, size);
    }
    post_reads(self);
    return worked;
}

/* A peer that is only cut off could come back. A dead one's kernel still sends what its sockets
 * hold. */
static bool data_may_come(OfiLink *self) {
    return !self->peer_has_closed || endpoint_uses_sockets(self->endpoint);
}

bool ofi_reads_may_end(OfiLink *self) {
    int64_t limit = data_may_come(self) ? READ_WITH_SOURCE : READ_WITHOUT_SOURCE;
    return self->posted_reads && self->endpoint->ep &&
           (!self->ended_at || nanoseconds() - self->ended_at < limit);
}

/* Some providers never complete a read from a process that has died. If its data may still come, it
 * would land in memory that the program has got back. Only closing the endpoint prevents that, and
 * it ends all links. */
static void await_read(OfiLink *self, Read *read) {
    for (int64_t began = nanoseconds(); read->state == READ_POSTED && ofi_reads_may_end(self);)
        wait_a_moment(self, began);
    if (read->state == READ_POSTED && data_may_come(self) && self->endpoint->ep)
        ofi_close_endpoint(transport_of(self));
}

void ofi_stop_writing(Link *link, Message *message) {
    OfiLink *self = (OfiLink *)link;
    each_read(read, self) {
        if (read->message != message) continue;
        await_read(self, read);
        if (!message) answer_offer(self, read->from.token, false);
        drop_read(self, read);
        ofi_attend(self);
        return;
    }
}

void ofi_close_regions(OfiLink *self) {
    list_each(offer, &self->offers, Offer, in_link)
        close_object(offer->region), offer->region = NULL;
    each_read(read, self) close_object(read->region), read->region = NULL;
}

void ofi_end_reads(OfiLink *self) {
    if (!self->link.peer) return; /* it was only prepared, and TCP may go on using its socket */
    if (self->offers.first) withdraw_offers(self, LAST_WITHDRAWAL);
    int64_t began = nanoseconds();
    /* While the link is whole, the peer serves these reads, and learns that they are over. */
    while (self->posted_reads && !self->ended_at && nanoseconds() - began < LAST_WITHDRAWAL)
        wait_a_moment(self, began);
    ofi_fail(self, 0);
    shutdown(self->socket, SHUT_WR);
    each_read(read, self) {
        await_read(self, read);
        drop_read(self, read);
    }
}
