/* What a buffer holds, as one word that travels in every envelope, and when two such words clash.
 *
 *   bits  0 to  7   the element that the array holds; 0 for bytes and records
 *   bits  8 to 15   its label: the element of the datatype; 0 for BYTE, PACKED and mixed types
 *   bits 16 to 17   the order, if the array has two axes or more and the datatype has no gaps
 *   bits 18 to 40   a hash of the array's shape
 *   bits 41 to 63   a hash of the shape of this rank's block of it, or 0 if that has under two axes
 *
 * A shape without an order marks the buffer of a C or Fortran program: see FROM_COMPILED_CODE.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum {
    /* datatypes/element_types.py numbers the elements to suit these. */
    ELEMENT_UINT8 = 1,
    ELEMENT_CHAR = 2,
    ELEMENT_INT128 = 10, /* the last of the integers */
    ELEMENT_BFLOAT16 = 11,
    ELEMENT_FIRST_TIME = 32,
    REAL_PART = 0x7F, /* a complex element is its real one with the top bit set */

    C_ORDER = 1 << 16,
    FORTRAN_ORDER = 2 << 16,
    ORDERS = C_ORDER | FORTRAN_ORDER,
    ARRAY_SHAPE_AT = 18,
    BLOCK_SHAPE_AT = 41,
    SHAPE_MASK = (1 << 23) - 1,

    /* Such programs mix labels of one size freely, as other MPIs let them, and have no array that
     * could show a mistake. So their labels are compared only with a Python array's elements. */
    FROM_COMPILED_CODE = 1 << ARRAY_SHAPE_AT,
};

static inline uint64_t contents_of(uint32_t held, uint32_t label) {
    if ((held == 0 && label == ELEMENT_UINT8) || (held <= ELEMENT_UINT8 && label == ELEMENT_CHAR))
        label = 0; /* C programs call raw bytes CHAR or UNSIGNED_CHAR, and mean BYTE */
    else if (held < ELEMENT_INT128 && (label == ELEMENT_INT128 || label == ELEMENT_BFLOAT16))
        held = 0; /* NumPy lacks these two, so programs keep their bits in arrays of integers */
    return held | label << 8;
}

/* Of the shape in which `axis` has that length. Axes of length 1 do not affect the order. */
static inline uint64_t hash_of_shape(const int64_t *shape, int axes, int axis, int64_t length) {
    uint64_t mixed = 0;
    int long_axes = 0;
    for (int at = 0; at < axes; at++) {
        int64_t each = at == axis ? length : shape[at];
        if (each <= 1) continue;
        mixed = (mixed + each) * 0x9E3779B97F4A7C15u;
        mixed ^= mixed >> 29;
        long_axes++;
    }
    return long_axes > 1 ? 1 + mixed % SHAPE_MASK : 0;
}

/* Set the order and the shapes, for `nbytes` without gaps in an array of `array_nbytes`. */
static inline uint64_t with_order(uint64_t contents, const int64_t *shape, int axes, bool fortran,
                                  int64_t array_nbytes, int64_t nbytes) {
    uint64_t whole = hash_of_shape(shape, axes, -1, 0);
    contents &= 0xFFFF;
    if (!whole || !array_nbytes || !(contents >> 8)) return contents;
    contents |= (fortran ? FORTRAN_ORDER : C_ORDER) | whole << ARRAY_SHAPE_AT;
    int slowest = fortran ? axes - 1 : 0;
    while (shape[slowest] == 1) slowest += fortran ? -1 : 1;
    int64_t step = array_nbytes / shape[slowest];
    if (nbytes && nbytes % step == 0)
        contents |= hash_of_shape(shape, axes, slowest, nbytes / step) << BLOCK_SHAPE_AT;
    return contents;
}

/* Whether the array has elements of its own, and they are not the datatype's. */
static inline bool is_mislabelled(uint64_t contents) {
    uint32_t held = contents & 0xFF;
    return held > ELEMENT_UINT8 && held != (contents >> 8 & 0xFF);
}

static inline bool is_from_compiled_code(uint64_t contents) {
    return (contents & (FROM_COMPILED_CODE | ORDERS)) == FROM_COMPILED_CODE;
}

static inline bool elements_clash(uint64_t one, uint64_t other) {
    uint32_t held = one & REAL_PART, label = one >> 8 & REAL_PART;
    uint32_t other_held = other & REAL_PART, other_label = other >> 8 & REAL_PART;
    if (!label || !other_label || (held && held == other_held)) return false;
    if (held <= ELEMENT_UINT8 && other_held <= ELEMENT_UINT8 &&
        (is_from_compiled_code(one) || is_from_compiled_code(other)))
        return false;
    if (held > ELEMENT_UINT8 && other_held > ELEMENT_UINT8 &&
        (held < ELEMENT_FIRST_TIME) == (other_held < ELEMENT_FIRST_TIME))
        return true;
    /* One end is raw storage (an array of uint8 can be), or has dates where the other has numbers.
     * Only its label says what it means. */
    return label != other_label && label != other_held && held != other_label;
}

static inline bool orders_clash(uint64_t one, uint64_t other) {
    if (((one ^ other) & ORDERS) != ORDERS) return false;
    return ((one ^ other) >> ARRAY_SHAPE_AT & SHAPE_MASK) == 0 ||
           (one >> BLOCK_SHAPE_AT == other >> BLOCK_SHAPE_AT && one >> BLOCK_SHAPE_AT != 0);
}

/* Whether copying the packed bytes from one buffer to the other would garble the values. */
static inline bool clash(uint64_t one, uint64_t other) {
    return one != other && (elements_clash(one, other) || orders_clash(one, other));
}
