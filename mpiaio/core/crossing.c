/* Finding collectives that asyncio tasks have begun in one order here, and in another on a peer.
 *
 * Such calls match, and mix their data. Each message of a task's collective therefore says who made
 * the call: the task's name, and its lines. A peer may rightly use other tasks and lines for every
 * call, so a difference alone proves nothing, and is only remembered. The calls have crossed when
 * differences form a cycle: our A met the peer's B, and then our B meets the peer's A.
 *
 * Tasks that run the same lines under asyncio's own names may be numbered differently on each rank.
 * Their calls have crossed when the older task came first here, and the newer one on the peer. */
#include "engine.h"
#include "schedule.h"

enum {
    DIFFERENCES = 64,
    LONGEST_CYCLE = 8,
    LAST_CALLS = 7,
    DIFFERENCES_PER_CALL = 8, /* or one call among many ranks would displace all the others */
};

typedef struct Difference {
    uint64_t context, signature;
    int32_t source;
    Caller ours;
    CallerLabel theirs;
} Difference;

struct Differences {
    uint64_t count;
    Difference ring[DIFFERENCES];
    Difference last_calls[LAST_CALLS]; /* by source, whether or not they differed */
};

typedef enum { BY_NAME, BY_LINES } Evidence;

static uint32_t part_of(CallerLabel label, Evidence evidence) {
    return evidence == BY_NAME ? label.name : label.lines;
}

static bool agrees(const Difference *each, Evidence evidence) {
    return part_of(each->ours.label, evidence) == part_of(each->theirs, evidence);
}

/* Whether the two calls could be in each other's place. Calls with different signatures cannot
 * cross unnoticed, so a program may send from one line and receive at another, for each root. */
static bool could_cross(const Difference *one, const Difference *other) {
    bool have_one_order = one->context == other->context ||
                          (one->ours.parent && one->ours.parent == other->ours.parent);
    return have_one_order && one->source == other->source && one->signature == other->signature &&
           one->ours.task != other->ours.task;
}

/* Whether something else shows that a call has met its true partner. */
static bool is_vouched_for(const Difference *each, const Difference *latest, Evidence evidence) {
    if (evidence == BY_LINES) {
        uint32_t later = latest->ours.label.name;
        bool was_made_later = !(later & GIVEN_NAME) && later > each->ours.newest_task;
        return was_made_later || (agrees(each, BY_NAME) && each->ours.label.name & GIVEN_NAME);
    }
    return agrees(each, BY_LINES) && agrees(latest, BY_LINES) &&
           each->ours.label.lines != latest->ours.label.lines;
}

/* The earlier call that closes a cycle with the latest, or NULL. */
static const Difference *find_cycle(const Differences *known, const Difference *latest,
                                    Evidence evidence) {
    if (agrees(latest, evidence) || is_vouched_for(latest, latest, evidence)) return NULL;
    const Difference *reached = latest;
    for (int length = 2; reached && length <= LONGEST_CYCLE; length++) {
        uint32_t wanted = part_of(reached->theirs, evidence);
        reached = NULL;
        for (int64_t age = 1; age <= smaller(known->count, DIFFERENCES); age++) {
            const Difference *each = &known->ring[(known->count - age) % DIFFERENCES];
            if (part_of(each->ours.label, evidence) != wanted || agrees(each, evidence) ||
                !could_cross(each, latest) || is_vouched_for(each, latest, evidence))
                continue;
            if (part_of(each->theirs, evidence) == part_of(latest->ours.label, evidence))
                return each;
            if (!reached) reached = each;
        }
    }
    return NULL;
}

static bool numbers_are_inverted(const Difference *last, const Difference *latest) {
    CallerLabel labels[] = {last->ours.label, latest->ours.label, last->theirs, latest->theirs};
    for (int index = 0; index < 4; index++)
        if (labels[index].name & GIVEN_NAME || labels[index].lines != labels[0].lines) return false;
    return could_cross(last, latest) && labels[2].name != labels[3].name &&
           (labels[0].name < labels[1].name) != (labels[2].name < labels[3].name);
}

Failure *crossing_in(Request *receive, const Message *message) {
    ScheduleRun *run = receive->parent;
    const Header *header = &message->header;
    Engine *engine = receive->engine;
    if (!engine->differences) engine->differences = allocate_record(sizeof(Differences));
    Differences *known = engine->differences;
    uint32_t name = header->kind == FRAME_EAGER ? header->id : message->rts.task_name;
    Difference latest = {header->context, header->signature, header->source, run->caller,
                         (CallerLabel){name, header->lines}};
    Difference *last = &known->last_calls[header->source % LAST_CALLS];
    const Difference *earlier = numbers_are_inverted(last, &latest) ? last : NULL;
    bool differs = !(agrees(&latest, BY_NAME) && agrees(&latest, BY_LINES)) &&
                   ++run->differences <= DIFFERENCES_PER_CALL;
    if (differs && !earlier) earlier = find_cycle(known, &latest, BY_NAME);
    if (differs && !earlier) earlier = find_cycle(known, &latest, BY_LINES);
    Failure *failure = NULL;
    if (earlier) {
        const Caller *first = &earlier->ours, *second = &latest.ours;
        failure = failure_new(
            CAUSE_CROSSED,
            "collective calls have crossed: rank %d began %s in task '%s' at %s:%d, and then in "
            "task '%s' at %s:%d, but rank %d began them in another order. So the first has mixed "
            "their data",
            receive->context->rank, run->schedule->name, first->name, first->file, first->line,
            second->name, second->file, second->line, header->source);
    }
    if (differs) known->ring[known->count++ % DIFFERENCES] = latest;
    *last = latest;
    return failure;
}
