/* The loops over packed elements of any alignment: the predefined reductions, whose `out` may be
 * either input, and the swapping of bytes. */
#include <float.h>
#include <math.h>

#include "buffer.h"

/* clang-format off */

/* Each element type, named as in NumPy, has a type to compute in, a load and a store. */
#define PLAIN(T, C_TYPE) \
    typedef C_TYPE T##_t; \
    static inline T##_t load_##T(const char *p) { T##_t v; memcpy(&v, p, sizeof v); return v; } \
    static inline void store_##T(char *p, T##_t v) { memcpy(p, &v, sizeof v); }

PLAIN(i1, int8_t) PLAIN(i2, int16_t) PLAIN(i4, int32_t) PLAIN(i8, int64_t) PLAIN(i16, __int128)
PLAIN(u1, uint8_t) PLAIN(u2, uint16_t) PLAIN(u4, uint32_t) PLAIN(u8, uint64_t)
PLAIN(u16, unsigned __int128) PLAIN(f4, float) PLAIN(f8, double)

/* On x86, six of a long double's bytes are padding. Zero them, so that results compare equal. */
typedef long double f16_t;
static inline f16_t load_f16(const char *p) { f16_t v; memcpy(&v, p, sizeof v); return v; }
static inline void store_f16(char *p, f16_t v) {
    memset(p, 0, sizeof v);
    memcpy(p, &v, LDBL_MANT_DIG == 64 ? 10 : sizeof v);
}

/* IEEE's binary128, which Fortran calls REAL*16. */
#if LDBL_MANT_DIG == 113
PLAIN(q16, long double)
#else
PLAIN(q16, __float128)
#endif

static inline uint32_t bits_of(float v) { return load_u4((const char *)&v); }
static inline float float_of(uint32_t bits) { return load_f4((const char *)&bits); }

/* Drop the low bits of a number, rounding to nearest, and ties to even. */
static inline uint32_t round_off(uint32_t bits, int dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

typedef float f2_t;
static inline float load_f2(const char *p) {
    uint32_t half = load_u2(p), magnitude = (half & 0x7fff) << 13;
    uint32_t finite = bits_of(float_of(magnitude) * 0x1p112f); /* moves the exponent's bias */
    return float_of((half & 0x8000) << 16 | finite | (magnitude >= 0x0f800000 ? 0x7f800000 : 0));
}
static inline void store_f2(char *p, float v) {
    uint32_t magnitude = bits_of(v) & 0x7fffffff;
    /* Added to 0.5, a subnormal half is rounded into the float's lowest bits. It is chosen with a
     * mask, since the compiler would not vectorise an addition under a condition. */
    uint32_t subnormal = bits_of(fabsf(v) + 0.5f) - bits_of(0.5f);
    uint32_t is_subnormal = -(uint32_t)(magnitude < bits_of(0x1p-14f));
    uint32_t half = magnitude > bits_of(INFINITY) ? 0x7e00
        : magnitude >= bits_of(65520.0f) ? 0x7c00 : round_off(magnitude - (112u << 23), 13);
    half = (subnormal & is_subnormal) | (half & ~is_subnormal);
    store_u2(p, half | (bits_of(v) >> 16 & 0x8000));
}

typedef float bf2_t; /* bfloat16 is the upper half of a float */
static inline float load_bf2(const char *p) { return float_of((uint32_t)load_u2(p) << 16); }
static inline void store_bf2(char *p, float v) {
    store_u2(p, v != v ? 0x7fc0 : round_off(bits_of(v), 16));
}

/* The loader picks a clone, and all clones must round alike. AVX-512 brings fused multiply-add, so
 * it is only for loops that never add to a product. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define CLONED __attribute__((target_clones("avx2", "default")))
#define WIDELY_CLONED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define CLONED
#define WIDELY_CLONED
#endif

/* Without ivdep, the compiler would not vectorise the case where `out` is an input. */
#define KERNEL(CLONES, NAME, STEP, BODY) \
    CLONES static void NAME(const char *left, const char *right, char *out, int64_t nbytes) { \
        _Pragma("GCC ivdep") for (int64_t i = 0; i < nbytes; i += STEP) { BODY; } \
    }

#define SCALAR(OP, T, SIZE, RESULT) KERNEL(WIDELY_CLONED, OP##_##T, SIZE, \
    T##_t a = load_##T(left + i); T##_t b = load_##T(right + i); store_##T(out + i, RESULT))

#define COMPLEX(OP, T, SIZE, REAL, IMAGINARY) KERNEL(CLONED, OP##_complex_##T, 2 * SIZE, \
    T##_t a = load_##T(left + i); T##_t ai = load_##T(left + i + SIZE); \
    T##_t b = load_##T(right + i); T##_t bi = load_##T(right + i + SIZE); \
    store_##T(out + i, REAL); store_##T(out + i + SIZE, IMAGINARY))

#define LOCATION(OP, T, SIZE, INDEX, BEATS) KERNEL(CLONED, OP##_##T##_##INDEX, SIZE + sizeof(INDEX##_t), \
    T##_t a = load_##T(left + i); T##_t b = load_##T(right + i); \
    INDEX##_t at = load_##INDEX(left + i + SIZE); INDEX##_t bt = load_##INDEX(right + i + SIZE); \
    int left_wins = a BEATS b; \
    /* Ties and NaNs are rare, but pairs of 8 bytes vectorise only without that test. */ \
    if (SIZE == 4 || __builtin_expect(!left_wins & !(b BEATS a), 0)) \
        left_wins |= ((a == b) & (at <= bt)) | ((a != a) & ((b == b) | (at <= bt))); \
    store_##T(out + i, left_wins ? a : b); store_##INDEX(out + i + SIZE, left_wins ? at : bt))

/* As in NumPy, a NaN wins. */
#define ORDERED(X, T, SIZE) \
    X(SCALAR, MAX, T, SIZE, ((a > b) | (a != a)) ? a : b) \
    X(SCALAR, MIN, T, SIZE, ((a < b) | (a != a)) ? a : b)

/* Signed integers wrap around, by using the unsigned kernels for all but MAX and MIN. */
#define INTEGER(X, SIZE) ORDERED(X, i##SIZE, SIZE) ORDERED(X, u##SIZE, SIZE) \
    X(SCALAR, SUM, u##SIZE, SIZE, a + b) X(SCALAR, PROD, u##SIZE, SIZE, 1u * a * b) \
    X(SCALAR, LAND, u##SIZE, SIZE, !!a & !!b) X(SCALAR, LOR, u##SIZE, SIZE, !!(a | b)) \
    X(SCALAR, LXOR, u##SIZE, SIZE, !a != !b)

#define FLOATING(X, T, SIZE) ORDERED(X, T, SIZE) \
    X(SCALAR, SUM, T, SIZE, a + b) X(SCALAR, PROD, T, SIZE, a * b) \
    X(COMPLEX, PROD, T, SIZE, a * b - ai * bi, a * bi + ai * b)

#define PAIR(X, T, SIZE, INDEX) X(LOCATION, MAXLOC, T, SIZE, INDEX, >) X(LOCATION, MINLOC, T, SIZE, INDEX, <)

#define ALL_KERNELS(X) \
    INTEGER(X, 1) INTEGER(X, 2) INTEGER(X, 4) INTEGER(X, 8) INTEGER(X, 16) \
    FLOATING(X, f2, 2) FLOATING(X, bf2, 2) FLOATING(X, f4, 4) FLOATING(X, f8, 8) FLOATING(X, f16, 16) \
    FLOATING(X, q16, 16) PAIR(X, i2, 2, i4) PAIR(X, i4, 4, i4) PAIR(X, i8, 8, i4) PAIR(X, f4, 4, i4) \
    PAIR(X, f8, 8, i4) PAIR(X, f16, 16, i4) PAIR(X, f4, 4, f4) PAIR(X, f8, 8, f8) \
    X(SCALAR, BAND, u1, 1, a & b) X(SCALAR, BOR, u1, 1, a | b) X(SCALAR, BXOR, u1, 1, a ^ b) \
    X(SCALAR, REPLACE, u1, 1, ((void)a, b)) X(SCALAR, NO_OP, u1, 1, ((void)b, a))

#define DEFINE(SHAPE, ...) SHAPE(__VA_ARGS__)
ALL_KERNELS(DEFINE)

#define SCALAR_ENTRY(OP, T, ...) {#OP " " #T, OP##_##T},
#define LOCATION_ENTRY(OP, T, SIZE, INDEX, BEATS) {#OP " " #T " " #INDEX, OP##_##T##_##INDEX},
#define COMPLEX_ENTRY(OP, T, ...) {#OP " complex " #T, OP##_complex_##T},
#define ENTRY(SHAPE, ...) SHAPE##_ENTRY(__VA_ARGS__)

/* clang-format on */
static const struct {
    const char *name;
    Kernel kernel;
} KERNELS[] = {ALL_KERNELS(ENTRY)};

int find_kernel(const char *name) {
    for (size_t i = 0; i < sizeof KERNELS / sizeof *KERNELS; i++)
        if (strcmp(KERNELS[i].name, name) == 0) return i;
    return -1;
}

Kernel numbered_kernel(int number) { return KERNELS[number].kernel; }

#define SWAP_EACH(BITS) \
    for (int64_t at = 0; at < size; at += BITS / 8) { \
        uint##BITS##_t number; \
        memcpy(&number, from + at, sizeof number); \
        number = __builtin_bswap##BITS(number); \
        memcpy(to + at, &number, sizeof number); \
    }

CLONED static void swap_each(char *restrict to, const char *restrict from, int64_t size,
                             int width) {
    switch (width) {
    case 2: SWAP_EACH(16) break;
    case 4: SWAP_EACH(32) break;
    case 8: SWAP_EACH(64) break;
    default:
        for (int64_t at = 0; at < size; at++) to[at] = from[at ^ (width - 1)];
    }
}

void swap_bytes(char *to, const char *from, int64_t size, int width) {
    swap_each(to, from, size, width);
}
