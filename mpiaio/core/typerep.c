#include "typerep.h"

#include "matching.h"
#include "strided.h"

const Typerep BYTE_TYPEREP = {.size = 1, .extent = 1, .high = 1};

enum {
    TILE_BYTES = 4096, /* of the packed items that are moved together, field by field */
    FEWEST_IN_TILE = COLUMNS_IN_TILE,
};

static inline const Typerep *child_of(const Typerep *typerep, int64_t entry) {
    return typerep->children[typerep->child_count == 1 ? 0 : entry];
}

static inline int64_t bytes_before(const int64_t *ends, int64_t entry) {
    return entry ? ends[entry - 1] : 0;
}

/* The entry that holds a packed byte of one item. For the item's size, that is `entry_count`. */
static int64_t entry_at(const Typerep *typerep, int64_t offset) {
    if (offset == 0) return 0;
    if (offset == typerep->size) return typerep->entry_count;
    if (typerep->entry_size) return offset / typerep->entry_size;
    int64_t first = 0, last = typerep->entry_count - 1;
    while (first < last) {
        int64_t middle = (first + last) / 2;
        if (typerep->ends[middle] <= offset) first = middle + 1;
        else last = middle;
    }
    return first;
}

/* ---- Lists of entries. The caller has checked that their distances fit in 64 bits. ---- */

int64_t common_entry_size(const int64_t *ends, int64_t count) {
    for (int64_t entry = 1; entry < count; entry++)
        if (ends[entry] - ends[entry - 1] != ends[0]) return 0;
    return count ? ends[0] : 0;
}

static inline bool touches_next(const int64_t *displacements, const int64_t *ends, int64_t entry) {
    return displacements[entry + 1] - displacements[entry] ==
           ends[entry] - bytes_before(ends, entry);
}

int64_t merge_adjacent_runs(int64_t *displacements, int64_t *ends, int64_t count) {
    int64_t touching = 0, last = 0;
    for (int64_t entry = 0; entry + 1 < count; entry++)
        touching += touches_next(displacements, ends, entry);
    /* Runs of one size have a loop with no branch, which is worth more than a few merges. */
    if (!touching || (2 * touching < count && common_entry_size(ends, count))) return count;
    for (int64_t entry = 1; entry < count; entry++) {
        displacements[last + 1] = displacements[entry];
        last += !touches_next(displacements, ends, last);
        ends[last] = ends[entry];
    }
    return last + 1;
}

bool entries_are_strided(const int64_t *displacements, const int64_t *ends, int64_t count,
                         int64_t *stride) {
    *stride = count > 1 ? displacements[1] - displacements[0] : 0;
    for (int64_t entry = 2; entry < count; entry++)
        if (displacements[entry] - displacements[entry - 1] != *stride) return false;
    return common_entry_size(ends, count);
}

/* ---- Packing ---- */

typedef enum { PACK, UNPACK, LIST_RUNS } Purpose;

typedef struct {
    Purpose purpose;
    char *packed;
    /* For LIST_RUNS, which only counts while the arrays are NULL. */
    int64_t *starts, *lengths;
    int64_t runs, end_of_run;
} Cursor;

/* Addresses are integers here, since with MPI_BOTTOM or LIST_RUNS the origin is 0. */
static inline void visit_run(Cursor *cursor, int64_t address, int64_t size) {
    if (cursor->purpose != LIST_RUNS) {
        if (cursor->purpose == UNPACK) copy_run((char *)address, cursor->packed, size);
        else copy_run(cursor->packed, (char *)address, size);
        cursor->packed += size;
        return;
    }
    if (cursor->runs == 0 || address != cursor->end_of_run) {
        if (cursor->starts) cursor->starts[cursor->runs] = address;
        cursor->runs++;
    }
    if (cursor->lengths) cursor->lengths[cursor->runs - 1] += size;
    cursor->end_of_run = address + size;
}

static void visit_blocks(Cursor *cursor, const Typerep *run, int64_t address, int64_t count) {
    if (cursor->purpose == LIST_RUNS) {
        for (int64_t index = 0; index < count; index++)
            visit_run(cursor, address + index * run->extent, run->size);
        return;
    }
    Blocks blocks = {count, run->extent, run->size, cursor->purpose == UNPACK};
    move_strided(&blocks, (char *)address, cursor->packed, run->size);
    cursor->packed += count * run->size;
}

/* Move one item and its like in each of the tile's items, with a strided loop for each run. */
static void move_tile(const Blocks *tile, const Typerep *typerep, char *memory, char *packed) {
    if (!typerep->child_count) {
        move_strided(tile, memory, packed, typerep->size);
        return;
    }
    for (int64_t entry = 0, done = 0; done < typerep->size; entry++) {
        const Typerep *child = child_of(typerep, entry);
        int64_t end = typerep->entry_count ? typerep->ends[entry] : typerep->size;
        char *at =
            memory + child->start + (typerep->entry_count ? typerep->displacements[entry] : 0);
        if (typerep_is_gapless(child)) move_strided(tile, at, packed + done, end - done);
        else
            for (; done < end; done += child->size, at += child->extent)
                move_tile(tile, child, at, packed + done);
        done = end;
    }
}

/* How many of `count` whole items with children to move as a tile; 0 to move them one by one.
 * A tile is for small items with short loops of their own. It changes the order of the writes, so
 * its items must not overlap. */
static int64_t tile_length(const Typerep *typerep, int64_t count) {
    if (llabs(typerep->extent) < typerep->high - typerep->low) return 0;
    count = smaller(count, TILE_BYTES / typerep->size);
    int64_t own_loop = typerep->entry_count ? 0 : typerep->size / typerep->children[0]->size;
    return count >= FEWEST_IN_TILE && count > own_loop ? count : 0;
}

/* Whether these items with children are columns of a matrix that share their cache lines, and of
 * which a tile does not overlap itself. */
static bool are_neighbouring_columns(const Typerep *typerep) {
    const Typerep *child = typerep->children[0];
    int64_t distance = llabs(typerep->extent);
    return !typerep->entry_count && !child->child_count && child->size <= distance &&
           distance < LINE && COLUMNS_IN_TILE * distance <= llabs(child->extent);
}

static void visit_items(Cursor *, const Typerep *, int64_t address, int64_t offset, int64_t size);

/* Visit `size` packed bytes, from `offset`, of the items that follow one another at `origin`. */
static inline void visit(Cursor *cursor, const Typerep *typerep, int64_t origin, int64_t offset,
                         int64_t size) {
    if (typerep_is_gapless(typerep)) visit_run(cursor, origin + typerep->start + offset, size);
    else visit_items(cursor, typerep, origin + typerep->start, offset, size);
}

/* Move the entries from `first` up to `stop` of a list whose only child is gapless. */
static void move_entries(Cursor *cursor, const Typerep *typerep, int64_t address, int64_t first,
                         int64_t stop) {
    char *memory = (char *)address + typerep->children[0]->start;
    int64_t before = bytes_before(typerep->ends, first);
    Listed runs = {stop - first, typerep->displacements + first, typerep->ends + first, before};
    move_listed(runs, memory, cursor->packed, typerep->entry_size, cursor->purpose == UNPACK);
    cursor->packed += typerep->ends[stop - 1] - before;
}

static void visit_entries(Cursor *cursor, const Typerep *typerep, int64_t address, int64_t offset,
                          int64_t size) {
    bool moves_runs = cursor->purpose != LIST_RUNS && typerep->child_count == 1 &&
                      typerep_is_gapless(typerep->children[0]);
    for (int64_t entry = entry_at(typerep, offset), stop = offset + size; offset < stop;) {
        int64_t inner = offset - bytes_before(typerep->ends, entry), next = entry + 1;
        if (moves_runs && !inner && typerep->ends[entry] <= stop) {
            next = entry_at(typerep, stop);
            move_entries(cursor, typerep, address, entry, next);
        } else {
            visit(cursor, child_of(typerep, entry), address + typerep->displacements[entry], inner,
                  smaller(stop, typerep->ends[entry]) - offset);
        }
        entry = next, offset = typerep->ends[next - 1];
    }
}

/* Visit some or all of one item. */
static inline void visit_item(Cursor *cursor, const Typerep *typerep, int64_t address,
                              int64_t offset, int64_t size) {
    if (typerep->entry_count) visit_entries(cursor, typerep, address, offset, size);
    else if (typerep->child_count) visit(cursor, typerep->children[0], address, offset, size);
    else visit_run(cursor, address + offset, size);
}

static void visit_whole_items(Cursor *cursor, const Typerep *typerep, int64_t address,
                              int64_t count) {
    if (!typerep->child_count) {
        visit_blocks(cursor, typerep, address, count);
        return;
    }
    const Typerep *child = typerep->children[0];
    int64_t repeats = typerep->entry_count ? 0 : typerep->size / child->size;
    while (cursor->purpose != LIST_RUNS && count >= FEWEST_IN_TILE) {
        Blocks tile = {COLUMNS_IN_TILE, typerep->extent, typerep->size, cursor->purpose == UNPACK};
        if (are_neighbouring_columns(typerep)) {
            Blocks rows = {repeats, child->extent, child->size, tile.unpack};
            move_columns(&rows, &tile, (char *)address + child->start, cursor->packed, child->size);
        } else if ((tile.count = tile_length(typerep, count))) {
            move_tile(&tile, typerep, (char *)address, cursor->packed);
        } else {
            break;
        }
        cursor->packed += tile.count * typerep->size;
        address += tile.count * typerep->extent, count -= tile.count;
    }
    for (; count > 0; count--, address += typerep->extent)
        if (repeats) visit_whole_items(cursor, child, address + child->start, repeats);
        else visit_entries(cursor, typerep, address, 0, typerep->size);
}

static void visit_items(Cursor *cursor, const Typerep *typerep, int64_t address, int64_t offset,
                        int64_t size) {
    if (offset >= typerep->size) {
        address += offset / typerep->size * typerep->extent;
        offset %= typerep->size;
    }
    if (offset) {
        int64_t taken = smaller(size, typerep->size - offset);
        visit_item(cursor, typerep, address, offset, taken);
        address += typerep->extent, size -= taken;
    }
    if (size > typerep->size) {
        int64_t count = size / typerep->size;
        visit_whole_items(cursor, typerep, address, count);
        address += count * typerep->extent, size %= typerep->size;
    }
    if (size) visit_item(cursor, typerep, address, 0, size);
}

void typerep_pack(const Typerep *typerep, char *origin, int64_t offset, char *out, int64_t size) {
    Cursor cursor = {.purpose = PACK, .packed = out};
    if (size > 0) visit(&cursor, typerep, (int64_t)origin, offset, size);
}

void typerep_unpack(const Typerep *typerep, char *origin, int64_t offset, const char *in,
                    int64_t size) {
    Cursor cursor = {.purpose = UNPACK, .packed = (char *)in};
    if (size > 0) visit(&cursor, typerep, (int64_t)origin, offset, size);
}

int64_t typerep_runs(const Typerep *typerep, int64_t offset, int64_t size, int64_t *starts,
                     int64_t *lengths) {
    Cursor cursor = {.purpose = LIST_RUNS, .starts = starts, .lengths = lengths};
    if (size > 0) visit(&cursor, typerep, 0, offset, size);
    return cursor.runs;
}

Run typerep_run_at(const Typerep *typerep, int64_t offset) {
    Run run = {0, INT64_MAX};
    while (!typerep_is_gapless(typerep)) {
        run.displacement += offset / typerep->size * typerep->extent;
        offset %= typerep->size;
        run.size = smaller(run.size, typerep->size - offset);
        if (!typerep->child_count) break;
        int64_t entry = 0;
        if (typerep->entry_count) {
            entry = entry_at(typerep, offset);
            run.displacement += typerep->displacements[entry];
            run.size = smaller(run.size, typerep->ends[entry] - offset);
            offset -= bytes_before(typerep->ends, entry);
        }
        run.displacement += typerep->start;
        typerep = child_of(typerep, entry);
    }
    run.displacement += typerep->start + offset;
    return run;
}

/* ---- Exporting. Each typerep is followed by its three arrays, and comes after its children, for
 * which it has offsets in place of pointers. A child that several share is written once. ---- */

typedef struct Exported {
    Entry entry; /* its `order` is the offset */
    struct Exported *next;
} Exported;

typedef struct {
    char *out;
    int64_t size;
    Table by_address;
    Exported *all;
} Export;

static int64_t exported_size(const Typerep *typerep) {
    return sizeof(Typerep) + (typerep->child_count + 2 * typerep->entry_count) * sizeof(int64_t);
}

static int64_t export_child(Export *export, const Typerep *typerep);

static int64_t export_typerep(Export *export, const Typerep *typerep) {
    for (int64_t child = 0; child < typerep->child_count; child++)
        export_child(export, typerep->children[child]);
    int64_t offset = export->size;
    export->size += exported_size(typerep);
    if (!export->out) return offset;
    Typerep *copy = memcpy(export->out + offset, typerep, sizeof(Typerep));
    int64_t *words = (int64_t *)(copy + 1);
    for (int64_t child = 0; child < typerep->child_count; child++)
        *words++ = export_child(export, typerep->children[child]);
    for (int64_t entry = 0; entry < typerep->entry_count; entry++) {
        words[entry] = typerep->displacements[entry];
        words[typerep->entry_count + entry] = typerep->ends[entry];
    }
    return offset;
}

static int64_t export_child(Export *export, const Typerep *typerep) {
    Entry *known = table_queue(&export->by_address, (uintptr_t)typerep, 0, 0);
    if (known) return known->order;
    int64_t offset = export_typerep(export, typerep);
    Exported *record = allocate_record(sizeof(Exported));
    record->next = export->all, export->all = record;
    table_add(&export->by_address, &record->entry, record, offset, (uintptr_t)typerep, 0, 0);
    return offset;
}

int64_t typerep_export(const Typerep *typerep, char *out) {
    Export export = {.out = out};
    export_typerep(&export, typerep);
    for (Exported *record; (record = export.all); free(record)) {
        export.all = record->next;
        table_remove(&export.by_address, &record->entry);
    }
    table_free(&export.by_address);
    return export.size;
}

const Typerep *typerep_import(char *exported, int64_t size) {
    Typerep *typerep = NULL;
    for (int64_t offset = 0; offset < size; offset += exported_size(typerep)) {
        typerep = (Typerep *)(exported + offset);
        typerep->children = (const Typerep **)(typerep + 1);
        typerep->displacements = (const int64_t *)(typerep->children + typerep->child_count);
        typerep->ends = typerep->displacements + typerep->entry_count;
        for (const Typerep **child = typerep->children;
             child < typerep->children + typerep->child_count; child++)
            *child = (const Typerep *)(exported + (intptr_t)*child);
    }
    return typerep;
}

/* ---- Bounds ---- */

Bounds items_bounds(Items items) {
    int64_t reach = (items.count - 1) * items.typerep->extent;
    return (Bounds){items.origin + items.typerep->low + smaller(reach, 0),
                    items.origin + items.typerep->high + larger(reach, 0)};
}

/* Narrow to what the first item repeats. False if that item is a run or a list of entries. */
static bool descend(Items *items) {
    const Typerep *typerep = items->typerep;
    if (!typerep->child_count || typerep->entry_count) return false;
    const Typerep *child = typerep->children[0];
    *items = (Items){child, items->origin + typerep->start, typerep->size / child->size};
    return true;
}

/* Bounds that hold every byte, once it is moved by some multiple of the stride. */
static Bounds bounds_modulo(Items items, int64_t stride) {
    while (items.count == 1 || items.typerep->extent % stride == 0) {
        items.count = 1;
        if (!descend(&items)) break;
    }
    return items_bounds(items);
}

bool items_interleave(Items one, Items other) {
    Items level = one;
    do {
        int64_t stride = llabs(level.typerep->extent);
        if (level.count < 2 || !stride) continue;
        Bounds ours = bounds_modulo(one, stride), theirs = bounds_modulo(other, stride);
        int64_t distance = ((theirs.low - ours.low) % stride + stride) % stride;
        if (ours.high - ours.low <= distance && distance <= stride - (theirs.high - theirs.low))
            return true;
    } while (descend(&level));
    return false;
}
