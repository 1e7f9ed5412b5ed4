/* Two choices that the shared-memory transport makes by timing, since the better way depends on the
 * processor, on where the scheduler has put the ranks, and on where the program has left its data.
 */
#pragma once
#include "../core/system.h"

/* ---- Ordinary or non-temporal stores into the ring ----
 *
 * Between cores that share no cache, passing a line costs more than going through memory. Which
 * side pays for that varies, so now and then one payload goes each way, both sides time their
 * copies, and the reader updates a score. This is repeated because either rank may be moved. */

typedef enum {
    NOT_SAMPLED,
    SAMPLED_ORDINARY,
    SAMPLED_NON_TEMPORAL,
    SAMPLED_FOR_CMA, /* written the usual way, to be set against CMA: see below */
} Sampling;

/* The score counts up while non-temporal stores win. */
enum { SURELY_ORDINARY = 0, SURELY_NON_TEMPORAL = 3 };

typedef struct { /* travels beside a payload */
    Sampling sampling;
    float write_cost; /* nanoseconds for a byte */
} Sample;

typedef struct {
    uint32_t score;
    uint32_t payloads; /* since the last pair of samples */
} WriterTuning;

typedef struct {
    uint32_t score;
    float ordinary_cost;
} ReaderTuning;

static inline Sampling next_sampling(WriterTuning *writer) {
    /* Between distant cores, an ordinary sample costs as much as several payloads. */
    uint32_t period = writer->score == SURELY_ORDINARY       ? 64
                      : writer->score == SURELY_NON_TEMPORAL ? 256
                                                             : 8;
    if (++writer->payloads >= period) writer->payloads = 0;
    if (writer->payloads % 4 == 0) return SAMPLED_FOR_CMA;
    if (writer->payloads == 1) return SAMPLED_ORDINARY;
    return writer->payloads == 2 ? SAMPLED_NON_TEMPORAL : NOT_SAMPLED;
}

static inline bool writes_non_temporal(const WriterTuning *writer, Sampling sampling) {
    return sampling == SAMPLED_NON_TEMPORAL ||
           (sampling != SAMPLED_ORDINARY && 2 * writer->score > SURELY_NON_TEMPORAL);
}

static inline void update_score(ReaderTuning *reader, const Sample *sample, float read_cost) {
    float cost = sample->write_cost + read_cost;
    if (sample->sampling == SAMPLED_ORDINARY) reader->ordinary_cost = cost;
    else if (reader->ordinary_cost > 1.2f * cost) /* a tie leaves the memory bus to others */
        reader->score += reader->score < SURELY_NON_TEMPORAL;
    else reader->score -= reader->score > SURELY_ORDINARY;
}

/* ---- The ring or CMA, for large payloads of one size ----
 *
 * The ring takes two copies, and CMA one, but the kernel must pin each page. The receiver times
 * both, and now and then gives the loser a few payloads in a row: the first finds the caches cold.
 */

enum {
    SIZE_CLASSES = 8, /* one for each power of two, from 64 KiB */
    RETRY_LENGTH = 3,
    SHORTEST_RETRY_PERIOD = 8, /* in payloads */
    LONGEST_RETRY_PERIOD = 512,
    CMA_PARTS = 32, /* of a payload, to be shared between the two sides */
};

typedef struct {
    float ring_cost, cma_cost; /* both cores' nanoseconds for a byte, or 0 if unknown */
    bool cma_wins;
    int retry_period, until_retry;
    int extra_parts; /* that the receiver copies, beyond half */
    float lag;       /* of the sender's part behind the receiver's, of late */
} ProtocolChoice;

static inline int size_class(int64_t size) {
    int index = 0;
    while (index < SIZE_CLASSES - 1 && size > (int64_t)(128 << 10) << index) index++;
    return index;
}

static inline float clamp(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

/* A slow sample counts for little, since its process may have been preempted. */
static inline void note_cost(float *cost, float sample) {
    if (!*cost) *cost = sample;
    else if (sample < *cost) *cost = (*cost + 3 * sample) / 4;
    else *cost = (7 * *cost + clamp(sample, 0, 2 * *cost)) / 8;
}

static inline bool chooses_cma(ProtocolChoice *choice) {
    /* A tie goes to the ring, which leaves all of the data in the receiver's cache. */
    bool cma_wins = !choice->ring_cost || 1.1f * choice->cma_cost < choice->ring_cost;
    choice->until_retry--;
    if (cma_wins != choice->cma_wins) {
        choice->cma_wins = cma_wins;
        choice->until_retry = choice->retry_period = SHORTEST_RETRY_PERIOD;
    } else if (choice->until_retry < -RETRY_LENGTH) {
        choice->retry_period = smaller(4 * choice->retry_period, LONGEST_RETRY_PERIOD);
        choice->until_retry = choice->retry_period;
    }
    return cma_wins != (choice->until_retry < 0);
}

static inline int64_t receivers_share(const ProtocolChoice *choice, const char *into,
                                      int64_t size) {
    int64_t share = size / CMA_PARTS * (CMA_PARTS / 2 + choice->extra_parts);
    return share -
           (int64_t)(((uintptr_t)into + share) % PAGE_BYTES); /* or both would pin that page */
}

/* One core may be the slower. The share follows reluctantly, since cached lines move with it. */
static inline void note_lag(ProtocolChoice *choice, int64_t lag, int64_t own_time) {
    choice->lag += (clamp((float)lag / (own_time + 1), -0.5f, 0.5f) - choice->lag) / 8;
    if (-3.0f / CMA_PARTS < choice->lag && choice->lag < 3.0f / CMA_PARTS) return;
    choice->extra_parts += choice->lag > 0 ? 1 : -1;
    choice->extra_parts = smaller(larger(choice->extra_parts, -CMA_PARTS / 4), CMA_PARTS / 4);
    choice->lag = 0;
}
