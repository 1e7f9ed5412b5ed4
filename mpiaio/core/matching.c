#include "matching.h"

enum { SMALLEST_TABLE = 256, MOST_SPARES = 1024 };

typedef struct Queue {
    struct Queue *chained, **place; /* the next in its bucket, and what points to this one */
    Entry *first, *last;
    uint64_t context;
    int32_t source, tag;
} Queue;

static inline int pattern_of(const Queue *queue) {
    return (queue->source == ANY_SOURCE) * WILD_SOURCE + (queue->tag == ANY_TAG) * WILD_TAG;
}

static inline Queue **locate(Table *table, uint64_t context, int32_t source, int32_t tag) {
    /* Consecutive tags get consecutive buckets, which spares a large table its cache misses. */
    uint64_t key = context + ((uint64_t)source << 32) + (uint64_t)(tag >> 6);
    key = (key ^ key >> 29) * 0x9E3779B97F4A7C15u;
    Queue **place = &table->buckets[((key >> 32) + (uint64_t)tag) & (table->size - 1)];
    while (*place &&
           ((*place)->context != context || (*place)->source != source || (*place)->tag != tag))
        place = &(*place)->chained;
    return place;
}

static inline Queue *put_at_end(Queue **place, Queue *queue) {
    queue->chained = NULL, queue->place = place;
    return *place = queue;
}

__attribute__((cold)) static void resize(Table *table, size_t size) {
    Queue **old = table->buckets;
    size_t old_size = table->size;
    table->buckets = allocate_record(size * sizeof(Queue *));
    table->size = size;
    for (size_t index = 0; index < old_size; index++)
        for (Queue *queue; (queue = old[index]);) {
            old[index] = queue->chained;
            put_at_end(locate(table, queue->context, queue->source, queue->tag), queue);
        }
    free(old);
}

static Queue *open_queue(Table *table, uint64_t context, int32_t source, int32_t tag) {
    if (table->queues >= table->size) resize(table, table->size ? 2 * table->size : SMALLEST_TABLE);
    Queue **place = locate(table, context, source, tag), *queue = *place;
    if (queue) return queue;
    if ((queue = table->spare)) table->spare = queue->chained, table->spares--;
    else queue = allocate_record(sizeof(Queue));
    *queue = (Queue){.context = context, .source = source, .tag = tag};
    table->queues++;
    table->wildcard_queues += pattern_of(queue) != 0;
    return put_at_end(place, queue);
}

static void close_queue(Table *table, Queue *queue) {
    if ((*queue->place = queue->chained)) queue->chained->place = queue->place;
    table->queues--;
    table->wildcard_queues -= pattern_of(queue) != 0;
    if (table->spares < MOST_SPARES)
        queue->chained = table->spare, table->spare = queue, table->spares++;
    else free(queue);
    if (table->size > 16 * SMALLEST_TABLE && table->queues < table->size / 16)
        resize(table, table->size / 4);
}

inline void table_add(Table *table, Entry *entry, void *owner, uint64_t order, uint64_t context,
                      int32_t source, int32_t tag) {
    Queue *queue = open_queue(table, context, source, tag);
    Entry *successor = NULL;
    if (queue->last && queue->last->order > order) {
        Entry **hint = &table->last_inserted[pattern_of(queue)];
        successor = *hint && (*hint)->queue == queue ? *hint : queue->first;
        while (successor->order <= order) successor = successor->next;
        while (successor->previous && successor->previous->order > order)
            successor = successor->previous;
        *hint = entry;
    }
    Entry *previous = successor ? successor->previous : queue->last;
    *entry = (Entry){previous, successor, queue, owner, order};
    *(previous ? &previous->next : &queue->first) = entry;
    *(successor ? &successor->previous : &queue->last) = entry;
}

inline bool table_remove(Table *table, Entry *entry) {
    Queue *queue = entry->queue;
    if (!queue) return false;
    *(entry->previous ? &entry->previous->next : &queue->first) = entry->next;
    *(entry->next ? &entry->next->previous : &queue->last) = entry->previous;
    entry->queue = NULL;
    Entry **hint = &table->last_inserted[pattern_of(queue)];
    if (*hint == entry) *hint = entry->previous;
    if (!queue->first) close_queue(table, queue);
    return true;
}

Entry *table_queue(Table *table, uint64_t context, int32_t source, int32_t tag) {
    Queue *queue = table->queues ? *locate(table, context, source, tag) : NULL;
    return queue ? queue->first : NULL;
}

void *table_first(Table *table, uint64_t context, int32_t source, int32_t tag) {
    Entry *entry = table_queue(table, context, source, tag);
    return entry ? entry->owner : NULL;
}

inline void *table_first_accepting(Table *table, uint64_t context, int32_t source, int32_t tag) {
    Entry *best = table_queue(table, context, source, tag);
    for (int wild = 1; table->wildcard_queues && wild < PATTERNS; wild++) {
        Entry *entry = table_queue(table, context, wild & WILD_SOURCE ? ANY_SOURCE : source,
                                   wild & WILD_TAG ? ANY_TAG : tag);
        if (entry && (!best || entry->order < best->order)) best = entry;
    }
    return best ? best->owner : NULL;
}

void table_visit(Table *table, void (*visitor)(Entry *, void *), void *argument) {
    for (size_t index = 0; index < table->size; index++)
        for (Queue *queue = table->buckets[index]; queue; queue = queue->chained)
            for (Entry *entry = queue->first; entry; entry = entry->next) visitor(entry, argument);
}

void table_free(Table *table) {
    for (Queue *queue; (queue = table->spare); free(queue)) table->spare = queue->chained;
    free(table->buckets);
    *table = (Table){0};
}
