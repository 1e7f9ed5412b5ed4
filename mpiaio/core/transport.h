/* What the engine needs from a transport, and what a transport may call in return.
 *
 * A link is an ordered stream of frames between two processes, both ways. The engine calls a
 * transport only with its mutex held. No call may wait for the peer, but those that take memory
 * back from it: `withdraw`, `stop_writing` and `remove_link`. */
#pragma once
#include "buffer.h"

typedef struct Engine Engine;
typedef struct Link Link;
typedef struct Message Message;
typedef struct Transport Transport;

typedef enum {
    FRAME_EAGER = 1, /* an envelope, and the start of its payload */
    FRAME_ACTIVE,    /* likewise, for a handler instead of a receive */
    FRAME_MORE,      /* more of the payload of the frame before */
    FRAME_RTS,       /* rendezvous: an envelope, and perhaps an RtsPayload */
    FRAME_CTS,       /* a receive has matched: send the payload. `size` is 0 for PIECEWISE */
    FRAME_DATA,      /* part of that payload */
    FRAME_FIN,       /* in place of CTS: the receiver has got the payload itself, or wants none */
    FRAME_CANCEL,    /* MPI_Cancel of an RTS */
    FRAME_CANCELLED,
    FRAME_CREDIT,  /* `size` bytes of the eager budget are free again */
    FRAME_GOODBYE, /* the sender has finalized, so the end of its links is no failure */
    FRAME_IDLE,    /* these three close links that neither side needs: see closing.c */
    FRAME_CLOSE,
    FRAME_KEEP,
} FrameKind;

enum {                  /* a header's flags */
       SOLICITED = 1,   /* the receiver must act on it even while its program is away */
       SYNCHRONOUS = 2, /* the send must not complete before a receive has matched it */
       CONFIRMED = 4,   /* it may be a link's last frame, so the link's end must not overtake it */
       PIECEWISE = 8,   /* the receiver cannot take the payload straight into place */
       UNREADABLE = 16, /* on a message's last frame: its payload could not be read from a GPU */
};

/* Both ends must have the same byte order. */
typedef struct Header {
    uint64_t context;
    int64_t size;       /* of the whole message */
    uint64_t signature; /* the collective call, or 0 */
    uint64_t contents;  /* of the sender's buffer: see contents.h */
    uint32_t id;        /* the sender's number for a rendezvous; or if eager, its task's name */
    int32_t source, tag;
    uint32_t length; /* of this frame's payload */
    uint8_t kind, flags;
    union {
        uint16_t handler; /* of an active message */
        uint16_t lines;   /* of the task that began a collective, or 0: see CallerLabel */
    };
    uint32_t stamp; /* the transport's own; it comes last, so that it can be written last */
} Header;

/* A payload in the peer's memory. */
typedef struct RemoteBuffer {
    uint64_t address;
    union {
        uint64_t token_address; /* it is valid while the word there is `token` */
        uint64_t key;           /* instead, for a transport that has `expose` */
    };
    uint64_t token; /* never 0 */
} RemoteBuffer;

/* What an RTS has to say beyond its header. If that is nothing, it has no payload. */
typedef struct RtsPayload {
    RemoteBuffer remote; /* its token is 0 unless the peer may copy from there */
    uint64_t task_name;  /* for which an RTS has no room in `id` */
} RtsPayload;

/* The frame that a link is sending: `header.length` bytes of `payload`, from `offset`. A transport
 * must follow `payload` anew at each call, since the engine may move the bytes to a copy. */
typedef struct Frame {
    Header header;
    const Buffer *payload;
    int64_t offset;
} Frame;

/* Who in a process sleeps, and so must be woken when a frame arrives. */
enum {
    WAKE_PROGRAM = 1,    /* an event loop or a blocking call sleeps */
    PROGRAM_BLOCKED = 2, /* a blocking call does, and will handle solicited frames itself */
    WAKE_THREAD_IF_SOLICITED = 4, /* the progress thread sleeps */
    WAKE_THREAD = 8, /* it does, and some operation needs any frame to take its next step */
};

typedef enum { PROGRAM_SIDE, THREAD_SIDE, SIDES } Side;

/* Something for the engine's owner to act on: see `engine_next_event`. */
typedef struct Event {
    struct Event *next;
    enum { REQUEST_READY, LINK_WANTED, LINK_ENDED, RECEIVES_STRANDED, RECEIVES_STALLED } kind;
    bool queued;
} Event;

/* An entry that is NULL is a capability that the transport lacks, or a step that it can omit. */
typedef struct TransportTable {
    size_t size; /* of its state in each engine, which begins with a Transport */

    /* Fill in `descriptors`. These two return 0 or an errno. */
    int (*open)(Transport *);
    int (*add_link)(Link *);
    void (*remove_link)(Link *);
    /* The engine drives it no more, so nothing may make its descriptors readable. */
    void (*stop)(Transport *);
    /* Free a link that is in no transport, and all that it holds. */
    void (*free_link)(Link *);

    /* Send `link->frame`. True if the transport has finished with it. Otherwise it goes on in
     * `progress` while `link->sending` is set, and reports the completion with `link_sent`. */
    bool (*send)(Link *);
    /* Wake the peer for a frame that was sent under `link->defers_wake`. That takes a fence, which
     * stalls until the frame's cache line has crossed, so the engine first does other work. */
    void (*wake)(Link *);
    /* Deliver a bounded number of frames from each link, and go on with its send. A link whose
     * peer has closed it, and whose frames have all been delivered, goes to `link_ended`.
     * False if there was nothing to do. */
    bool (*progress)(Transport *);
    /* Copy a whole payload out of the peer's memory. It may decline or fail, having written
     * anything to `into`. If the peer is `busy`, it cannot be asked to copy a share. */
    bool (*get)(Link *, const Header *rts, const RemoteBuffer *from, char *into, bool busy);

    /* A transport whose gets complete later has these five instead of `get`. It may also let the
     * peer read a frame's payload in place, if that is longer than an eager message. */

    /* Let the peer read a payload, and fill in `remote`. False if it cannot. */
    bool (*expose)(Link *, const char *payload, int64_t size, RemoteBuffer *remote);
    /* The peer has answered the RTS, and so reads that payload no more. */
    void (*conceal)(Link *, uint64_t token);
    /* Return once the peer reads that payload no more; or with 0, that of `link->frame`. These two
     * ignore a token that is not the link's. */
    void (*withdraw)(Link *, uint64_t token);
    /* False if it declines. Otherwise `progress` reports the outcome with `message_got`. */
    bool (*start_get)(Link *, Message *, const RemoteBuffer *from, char *into, int64_t size);
    /* Return once nothing more is written for that get; or with NULL, to the destination that the
     * link was lent. No outcome is reported then. */
    void (*stop_writing)(Link *, Message *);

    /* Tell the peers whom to wake. The engine then fences, and looks for frames again. */
    void (*arm)(Transport *, uint32_t wake_flags);
    /* Empty one side's descriptor. Returns when a peer last woke that side, or 0 if unknown. */
    int64_t (*drain)(Transport *, Side);
    /* Whether there is work that the descriptors do not announce. */
    bool (*has_work)(Transport *);
    /* How many bytes would be lost if this process ended now. */
    int64_t (*unacknowledged)(Link *);
} TransportTable;

struct Transport {
    const TransportTable *table;
    List links;
    bool is_active;    /* the engine drives it: while it has links, or `stays_active` is set */
    bool stays_active; /* it has work of its own even without links, until the engine stops */
    /* What each side sleeps on, or -1. They may be one descriptor. The engine closes them. */
    int descriptors[SIDES];
};

/* A transport's own link begins with this. It sets the first four fields, and zeroes the rest. */
struct Link {
    const TransportTable *table;
    int64_t fragment;         /* the payload of a full frame; a multiple of 64 */
    int64_t largest_fragment; /* to which that may grow for a large message */
    bool can_get;

    Transport *transport; /* NULL unless it is prepared, or attached to a peer */
    Node in_transport;
    Frame frame;
    bool sending, defers_wake;
    bool was_altered;    /* it has ended because bytes came that the peer did not send */
    const char *trouble; /* why it has ended, if the transport knows more than that it has */

    /* The engine's own. */
    struct Peer *peer; /* while this is NULL, no frame may be delivered */
    Node in_peer;
    struct Request *sender; /* whose payload `frame` reads, or NULL */
    bool lacks_sender;      /* see `send_inline` */
    RtsPayload rts;
    Buffer rts_bytes;
    struct Message *arriving; /* whose payload is being delivered, or NULL to drop it */
    bool in_rts;              /* that payload is an RtsPayload */
    bool has_matched;         /* the last eager message had a receive posted */
    List gets;                /* the messages for which `start_get` has no outcome yet */
    Event ended;
    void *owner;
};

/* For each frame that arrives: `link_begin`, and then `link_take` until its payload is complete.
 * Pieces must begin at multiples of 64 bytes, so that they can be reduced as they come. */
void link_begin(Link *link, const Header *header);
void link_take(Link *link, const char *data, int64_t size);
/* Where the rest of the frame's payload may be put directly, or NULL. Pieces put there may have
 * any size, and are reported by `link_take` with NULL for `data`. */
char *link_destination(Link *link);
/* The same, for a transport that goes on writing there after it has returned. Either way it must
 * call `link_filled`, with the number of bytes that are in place, unless `stop_writing` comes. */
char *link_lend_destination(Link *link);
void link_filled(Link *link, int64_t size);
void message_got(Message *message, bool has_succeeded);
/* Whether to leave the link's next frames for a later pass. */
bool link_is_satisfied(Link *link);
void link_sent(Link *link);
void link_ended(Link *link);
/* The payload of this process's RTS with that id, while the peer may copy from it; or NULL. */
const Buffer *link_exposed_buffer(Link *link, uint32_t id);
