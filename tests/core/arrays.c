#include "arrays.h"

#include "core/engine.h"
#include "harness.h"

enum { BLANK = 0x5A, ELEMENT = 8, GAP = 8 };

Array *array_new(int64_t nbytes, Shape shape) {
    Array *array = allocate_record(sizeof(Array));
    bool strided = shape == STRIDED || shape == STRIDED_AND_SWAPPED;
    int64_t block = strided ? ONE_OF(8, 24, 1000) : nbytes + 1;
    array->run = (Typerep){.size = block, .extent = block + GAP, .high = block};
    array->span = nbytes + (nbytes / block + 1) * GAP;
    array->memory = malloc(array->span);
    array->buffer = buffer_over(array->memory, nbytes);
    if (strided) array->buffer.typerep = &array->run;
    if ((shape == SWAPPED || shape == STRIDED_AND_SWAPPED) && nbytes % ELEMENT == 0)
        array->buffer.swap_width = ELEMENT;
    if (shape == CHAINED) {
        int64_t first = random_below(nbytes + 1), second = first + random_below(nbytes - first + 1);
        array->parts[0] = (struct ChainPart){array->memory, first};
        array->parts[1] = (struct ChainPart){array->memory + first, second};
        array->parts[2] = (struct ChainPart){array->memory + second, nbytes};
        array->chain = (Chain){LENGTH(array->parts), array->parts};
        array->buffer.chain = &array->chain, array->buffer.base = NULL;
    }
    array_blank(array);
    return array;
}

Array *array_with(int64_t nbytes, Shape shape, uint32_t pattern) {
    Array *array = array_new(nbytes, shape);
    char *packed = pattern_bytes(pattern, nbytes);
    array_store(array, packed, nbytes);
    free(packed);
    return array;
}

void array_free(Array *array) {
    if (array) free(array->memory);
    free(array);
}

void array_blank(Array *array) { memset(array->memory, BLANK, array->span); }

/* Blocks are whole elements, so a swap stays within its block. */
static void scatter(const Array *array, char *memory, const char *packed, int64_t nbytes) {
    for (int64_t done = 0; done < nbytes; done += array->run.size, memory += array->run.extent) {
        int64_t size = smaller(array->run.size, nbytes - done);
        if (!array->buffer.swap_width) memcpy(memory, packed + done, size);
        else
            for (int64_t at = 0; at < size; at++) memory[at ^ (ELEMENT - 1)] = packed[done + at];
    }
}

void array_store(Array *array, const char *packed, int64_t nbytes) {
    scatter(array, array->memory, packed, nbytes);
}

bool array_equals(const Array *array, const char *packed, int64_t nbytes) {
    char *expected = memset(malloc(array->span), BLANK, array->span);
    scatter(array, expected, packed, nbytes);
    bool equal = memcmp(expected, array->memory, array->span) == 0;
    free(expected);
    return equal;
}

bool array_holds(const Array *array, uint32_t pattern, int64_t nbytes) {
    char *packed = pattern_bytes(pattern, nbytes);
    bool equal = array_equals(array, packed, nbytes);
    free(packed);
    return equal;
}

bool storage_holds(const Storage *storage, uint32_t pattern, int64_t nbytes) {
    char *packed = pattern_bytes(pattern, nbytes);
    bool equal = storage->nbytes == nbytes && memcmp(storage->bytes, packed, nbytes) == 0;
    free(packed);
    return equal;
}

char *pattern_bytes(uint32_t pattern, int64_t nbytes) {
    uint64_t *words = malloc(nbytes + sizeof *words), word = pattern;
    for (int64_t index = 0; index <= nbytes / 8; index++) {
        word = (word + 1) * 0x9E3779B97F4A7C15u;
        words[index] = word ^= word >> 32;
    }
    return (char *)words;
}

int64_t random_size(void) {
    if (one_in(8)) return ONE_OF(EAGER_LIMIT, EAGER_LIMIT + 1, EAGER_LIMIT + 8, 100000, 300000);
    return one_in(2) ? ONE_OF(0, 1, 8, 64, 72, 80, 1024, 1032, 40000) : random_below(5000);
}

Shape random_shape(void) { return one_in(2) ? DENSE : random_below(CHAINED); }
