/* Where a datatype's bytes lie, as nested strides (MPICH's dataloop), and the loops that pack it.
 */
#pragma once
#include "system.h"

/* One item is a run of bytes (no child), repeats of one child (no entries), or a list of entries
 * that each hold repeats of a child. Items follow one another at `extent`. A typerep never changes,
 * and whoever describes a buffer with it keeps it alive. */
typedef struct Typerep {
    int64_t size, extent;
    int64_t start;     /* the displacement of the first run, child or entry */
    int64_t low, high; /* the true bounds of one item */
    int64_t child_count, entry_count;
    const struct Typerep **children; /* one for each entry, or one for all */
    const int64_t *displacements;    /* of each entry, from `start` */
    const int64_t *ends;             /* the packed size up to and including each entry */
    int64_t entry_size;              /* the packed size of every entry; 0 if they differ */
} Typerep;

typedef struct {
    int64_t low, high;
} Bounds;

/* Bytes that follow one another in memory as they do when packed. */
typedef struct {
    int64_t displacement, size;
} Run;

/* `count` items, whose displacements count from `origin`. */
typedef struct {
    const Typerep *typerep;
    int64_t origin, count;
} Items;

extern const Typerep BYTE_TYPEREP;

/* Whether any number of items is one run. */
static inline bool typerep_is_gapless(const Typerep *typerep) {
    return !typerep->child_count && typerep->size == typerep->extent;
}

/* These take the two arrays of a list of `count` entries, while it is being built. */
int64_t common_entry_size(const int64_t *ends, int64_t count);
/* For entries that are runs: join those that touch, if that speeds packing. Returns the count. */
int64_t merge_adjacent_runs(int64_t *displacements, int64_t *ends, int64_t count);
/* Whether they have one size and one distance, which is then stored. */
bool entries_are_strided(const int64_t *displacements, const int64_t *ends, int64_t count,
                         int64_t *stride);

/* In all of these, `offset` and `size` count packed bytes, and may end inside an element. */
void typerep_pack(const Typerep *typerep, char *origin, int64_t offset, char *out, int64_t size);
void typerep_unpack(const Typerep *typerep, char *origin, int64_t offset, const char *in,
                    int64_t size);
/* Count the contiguous runs, and list them too if the arrays, which must be zeroed, are given. */
int64_t typerep_runs(const Typerep *typerep, int64_t offset, int64_t size, int64_t *starts,
                     int64_t *lengths);
/* A run from this byte on. It ends with the innermost item or entry, even if the next one touches.
 */
Run typerep_run_at(const Typerep *typerep, int64_t offset);

static inline int64_t typerep_displacement(const Typerep *typerep, int64_t offset) {
    return typerep_run_at(typerep, offset).displacement;
}

/* Write a typerep and those in it to `out`, unless that is NULL. Returns the size, a multiple of 8.
 */
int64_t typerep_export(const Typerep *typerep, char *out);
/* The typerep that another process exported. It lies in those bytes, which this changes. */
const Typerep *typerep_import(char *exported, int64_t size);

Bounds items_bounds(Items items);
/* Whether they keep to different parts of one of the first one's strides, as columns do. The time
 * does not depend on their sizes. */
bool items_interleave(Items one, Items other);
