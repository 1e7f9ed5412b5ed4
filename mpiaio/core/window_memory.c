/* The memory that a rank serves, and the checks of an access against it.
 *
 * A dynamic window has the arrays that the program attaches. Any other has one: the rank's part. */
#include "window_state.h"

enum { RUNS_AT_A_TIME = 1024 };

struct Attachment {
    WindowArray array;
    int64_t shape[];
};

static int64_t start_of(const Attachment *attachment) { return (int64_t)attachment->array.base; }

static int64_t end_of(const Attachment *attachment) {
    return start_of(attachment) + attachment->array.nbytes;
}

/* How many attachments begin at or below an address. */
static size_t count_up_to(const Window *window, int64_t address) {
    size_t first = 0, last = window->attachment_count;
    while (first < last) {
        size_t middle = (first + last) / 2;
        if (start_of(window->attachments[middle]) <= address) first = middle + 1;
        else last = middle;
    }
    return first;
}

/* ---- Attaching ---- */

static void insert(Window *window, size_t position, const WindowArray *array) {
    size_t count = window->attachment_count++;
    if (count == window->attachment_room) {
        Attachment **old = window->attachments;
        window->attachment_room = 2 * count + 1;
        window->attachments = allocate_record(window->attachment_room * sizeof *old);
        if (count) memcpy(window->attachments, old, count * sizeof *old);
        free(old);
    }
    Attachment **at = window->attachments + position;
    memmove(at + 1, at, (count - position) * sizeof *at);
    *at = allocate_record(sizeof(Attachment) + array->axes * sizeof(int64_t));
    (*at)->array = *array, (*at)->array.shape = (*at)->shape;
    for (int axis = 0; axis < array->axes; axis++) (*at)->shape[axis] = array->shape[axis];
}

bool window_attach(Window *window, const WindowArray *array) {
    int64_t start = (int64_t)array->base;
    engine_lock(window->engine);
    size_t position = count_up_to(window, start + array->nbytes - 1);
    bool is_free = !position || end_of(window->attachments[position - 1]) <= start;
    if (is_free) insert(window, position, array);
    engine_unlock(window->engine);
    return is_free;
}

bool window_detach(Window *window, char *base) {
    engine_lock(window->engine);
    size_t position = count_up_to(window, (int64_t)base);
    Attachment **at = position ? window->attachments + position - 1 : NULL;
    bool is_attached = at && (*at)->array.base == base;
    if (is_attached) {
        Bounds bounds = {start_of(*at), end_of(*at)};
        const Target *own = &window->targets[window->rank];
        if (base == own->base) control_retire_part(own->control);
        free(*at);
        memmove(at, at + 1, (window->attachment_count-- - position) * sizeof *at);
        for (int rank = 0; rank < window->size; rank++) stop_serving(window, rank, bounds);
    }
    engine_unlock(window->engine);
    return is_attached;
}

bool part_is_plain(const Window *window) {
    const WindowArray *array = window->attachment_count ? &window->attachments[0]->array : NULL;
    return array && array->base == window->targets[window->rank].base && !array->swap_width;
}

void free_attachments(Window *window) {
    while (window->attachment_count) free(window->attachments[--window->attachment_count]);
    free(window->attachments);
}

/* ---- Checking an access ---- */

typedef struct Check {
    Window *window;
    int origin;
    const Description *description;
    const ReductionRule *rule;
    const Attachment *last; /* that was checked */
    uint8_t swap_width;     /* that it calls for */
    Failure *failure;       /* the first */
} Check;

static uint64_t contents_in(const WindowArray *array, const Description *description) {
    uint64_t contents = contents_of(array->element, description->label);
    if (!description->is_gapless) return contents;
    return with_order(contents, array->shape, array->axes, array->fortran, array->nbytes,
                      description->nbytes);
}

/* Bytes that are labelled as bytes are not converted. */
static uint8_t swap_width_in(const WindowArray *array, const Description *description) {
    uint8_t width = array->swap_width;
    return width && description->label > ELEMENT_CHAR && description->nbytes % width == 0 ? width
                                                                                          : 0;
}

static Failure *check_contents(const Check *check, const WindowArray *array) {
    uint64_t given = check->description->contents, held = contents_in(array, check->description);
    const ReductionRule *rule = check->rule;
    Failure *failure;
    if (clash(given, held)) failure = failure_new(CAUSE_ACCESS_CLASH, "%s", "");
    else if (rule && is_mislabelled(held) && !(rule->suits[(held & 0xFF) / 8] >> held % 8 & 1))
        failure = failure_new(CAUSE_MISLABELLED, "%.*s", (int)sizeof rule->words, rule->words);
    else return NULL;
    failure->ours = (Party){.rank = check->origin, .contents = given};
    failure->theirs = (Party){.rank = check->window->rank, .contents = held};
    return failure;
}

static void check_array(Check *check, const Attachment *attachment) {
    if (attachment == check->last || check->failure) return;
    uint8_t width = swap_width_in(&attachment->array, check->description);
    if (check->description->checks_contents)
        check->failure = check_contents(check, &attachment->array);
    if (!check->failure && check->last && width != check->swap_width)
        check->failure = failure_new(CAUSE_BYTE_ORDERS_DIFFER,
                                     "one access reaches arrays of both byte orders on rank %d",
                                     check->window->rank);
    check->last = attachment, check->swap_width = width;
}

/* Check each array that has some of these bytes. False if some lie in none. */
static bool check_run(Check *check, int64_t start, int64_t end) {
    const Window *window = check->window;
    size_t position = count_up_to(window, start);
    if (!position--) return false;
    for (; start < end; position++) {
        if (position == window->attachment_count) return false;
        const Attachment *attachment = window->attachments[position];
        if (start < start_of(attachment) || end_of(attachment) <= start) return false;
        check_array(check, attachment);
        start = end_of(attachment);
    }
    return true;
}

/* The gaps of a datatype need not be attached, and what lies in them does not matter. */
static bool check_runs(Check *check, const Buffer *place) {
    int64_t starts[RUNS_AT_A_TIME], lengths[RUNS_AT_A_TIME];
    for (int64_t offset = 0; offset < place->nbytes; offset += RUNS_AT_A_TIME) {
        int64_t size = smaller(RUNS_AT_A_TIME, place->nbytes - offset);
        memset(lengths, 0, sizeof lengths);
        int64_t count = typerep_runs(place->typerep, offset, size, starts, lengths);
        for (int64_t run = 0; run < count; run++) {
            int64_t start = (int64_t)place->base + starts[run];
            if (!check_run(check, start, start + lengths[run])) return false;
        }
    }
    return true;
}

static bool is_in_one_array(const Window *window, Bounds bounds) {
    size_t position = count_up_to(window, bounds.low);
    return position && bounds.high <= end_of(window->attachments[position - 1]);
}

Failure *locate_place(Window *window, int origin, const Description *description,
                      const ReductionRule *rule, Buffer *place) {
    Check check = {.window = window, .origin = origin, .description = description, .rule = rule};
    Bounds bounds = buffer_bounds(place);
    bool is_attached = !place->typerep || is_in_one_array(window, bounds)
                           ? check_run(&check, bounds.low, bounds.high)
                           : check_runs(&check, place);
    place->swap_width = check.swap_width;
    if (is_attached) return check.failure;
    failure_release(check.failure);
    return failure_new(CAUSE_NOT_ATTACHED, "rank %d has not attached %#llx to %#llx", window->rank,
                       (unsigned long long)bounds.low, (unsigned long long)bounds.high);
}
