/* A program's buffers, in every form that the engine knows, and patterns to recognise in them. */
#pragma once
#include "core/buffer.h"

typedef enum { DENSE, STRIDED, SWAPPED, STRIDED_AND_SWAPPED, CHAINED } Shape;

typedef struct Array {
    Buffer buffer;
    char *memory;
    int64_t span; /* of the memory, gaps included */
    Typerep run;
    Chain chain;
    struct ChainPart parts[3];
} Array;

/* It is blank. A size that is not a whole number of elements is never swapped. */
Array *array_new(int64_t nbytes, Shape shape);
Array *array_with(int64_t nbytes, Shape shape, uint32_t pattern);
void array_free(Array *array); /* takes NULL too */

void array_blank(Array *array);
/* Put packed bytes into the array, without the engine's help. */
void array_store(Array *array, const char *packed, int64_t nbytes);
/* Whether it begins with these packed bytes, and is blank everywhere else. */
bool array_equals(const Array *array, const char *packed, int64_t nbytes);
bool array_holds(const Array *array, uint32_t pattern, int64_t nbytes);
bool storage_holds(const Storage *storage, uint32_t pattern, int64_t nbytes);

/* The caller frees it. */
char *pattern_bytes(uint32_t pattern, int64_t nbytes);

/* Mostly small, but on both sides of each of the protocols' limits. */
int64_t random_size(void);
Shape random_shape(void); /* never CHAINED, which is only for sends */
