/* Queues under (context, source, tag), with constant-time access.
 *
 * A posted receive waits in the one queue that its pattern names, wildcards included, so a message
 * has four queues to look at. An unexpected message waits in all four, so a receive has one.
 *
 * The engine also uses these tables for anything else that it finds by up to three integers. */
#pragma once
#include "system.h"

enum { ANY_SOURCE = -2, ANY_TAG = -1 }; /* MPICH's values */

/* The four patterns that accept an envelope are numbered by these bits. */
enum { WILD_SOURCE = 1, WILD_TAG = 2, PATTERNS = 4 };

typedef struct Entry {
    struct Entry *previous, *next;
    struct Queue *queue; /* NULL while it is in none */
    void *owner;
    uint64_t order;
} Entry;

/* Zeroed memory is an empty table. */
typedef struct Table {
    struct Queue **buckets, *spare;
    size_t size, queues, wildcard_queues, spares;
    /* For each pattern, the entry that was last put into the middle of a queue. Cancelled receives
     * mostly give their messages back in order, so the search for the next place starts there. */
    Entry *last_inserted[PATTERNS];
} Table;

/* Queue `owner` behind the entries of a smaller or equal order. */
void table_add(Table *table, Entry *entry, void *owner, uint64_t order, uint64_t context,
               int32_t source, int32_t tag);
/* False if it was in no queue. */
bool table_remove(Table *table, Entry *entry);
/* The first entry of exactly this queue, or NULL. */
Entry *table_queue(Table *table, uint64_t context, int32_t source, int32_t tag);
/* That entry's owner, or NULL. */
void *table_first(Table *table, uint64_t context, int32_t source, int32_t tag);
/* The owner of the oldest entry whose pattern accepts this envelope, or NULL. */
void *table_first_accepting(Table *table, uint64_t context, int32_t source, int32_t tag);
/* Visit each entry, in no order. The visitor must not change the table. */
void table_visit(Table *table, void (*visitor)(Entry *, void *), void *argument);
/* For an empty table. */
void table_free(Table *table);
