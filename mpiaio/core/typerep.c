#include "typerep.h"

#include "matching.h"
#include "strided.h"

const Typerep BYTE_TYPEREP = {.size = 1, .extent = 1, .high = 1};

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
        move_run((char *)address, cursor->packed, size, cursor->purpose == UNPACK);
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
    bool unpack = cursor->purpose == UNPACK;
    move_strided((char *)address, run->extent, cursor->packed, run->size, count, unpack);
    cursor->packed += count * run->size;
}

static void visit_items(Cursor *, const Typerep *, int64_t address, int64_t offset, int64_t size);

/* Visit `size` packed bytes, from `offset`, of the items that follow one another at `origin`. */
static inline void visit(Cursor *cursor, const Typerep *typerep, int64_t origin, int64_t offset,
                         int64_t size) {
    if (!typerep->child_count && typerep->size == typerep->extent)
        visit_run(cursor, origin + typerep->start + offset, size);
    else visit_items(cursor, typerep, origin + typerep->start, offset, size);
}

static void visit_entries(Cursor *cursor, const Typerep *typerep, int64_t address, int64_t offset,
                          int64_t size) {
    int64_t entry = 0, stop = offset + size;
    for (int64_t last = offset ? typerep->entry_count - 1 : 0; entry < last;) {
        int64_t middle = (entry + last) / 2;
        if (typerep->ends[middle] <= offset) entry = middle + 1;
        else last = middle;
    }
    for (int64_t inner = entry ? offset - typerep->ends[entry - 1] : offset; offset < stop;
         entry++) {
        int64_t taken = smaller(stop, typerep->ends[entry]) - offset;
        const Typerep *child = typerep->children[typerep->child_count == 1 ? 0 : entry];
        visit(cursor, child, address + typerep->displacements[entry], inner, taken);
        offset += taken;
        inner = 0;
    }
}

static void visit_items(Cursor *cursor, const Typerep *typerep, int64_t address, int64_t offset,
                        int64_t size) {
    if (offset >= typerep->size) {
        address += offset / typerep->size * typerep->extent;
        offset %= typerep->size;
    }
    while (size > 0) {
        int64_t count = 1, taken = smaller(size, typerep->size - offset);
        if (typerep->entry_count) {
            visit_entries(cursor, typerep, address, offset, taken);
        } else if (typerep->child_count) {
            visit(cursor, typerep->children[0], address, offset, taken);
        } else if (taken < typerep->size || taken == size) {
            visit_run(cursor, address + offset, taken);
        } else {
            count = size / typerep->size;
            taken = count * typerep->size;
            visit_blocks(cursor, typerep, address, count);
        }
        address += count * typerep->extent;
        size -= taken;
        offset = 0;
    }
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

int64_t typerep_displacement(const Typerep *typerep, int64_t offset) {
    Cursor cursor = {.purpose = LIST_RUNS};
    visit(&cursor, typerep, 0, offset, 1);
    return cursor.end_of_run - 1;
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
