/* Collectives with steps that are written out here, and the results that they must give. */
#pragma once
#include "arrays.h"
#include "core/schedule.h"

typedef enum {
    BARRIER,
    BROADCAST,
    CHAINED_ALLREDUCE,  /* reduces messages as they come */
    GATHERED_ALLREDUCE, /* reduces in scratch memory */
    OBJECT_ALLREDUCE,   /* on slots of any size, which the owner fills and joins */
    ALGORITHMS,
} Algorithm;

/* What all ranks must agree on. */
typedef struct Collective {
    Algorithm algorithm;
    int root;
    int64_t unit, count; /* the size of an element, and how many there are */
    bool is_user_operation;
    uint32_t pattern;
} Collective;

/* One rank's part in it. */
typedef struct Part {
    Collective call;
    int rank, size;
    Step steps[64];
    Schedule schedule;
    Array *input, *output;
    Request *request;
} Part;

Collective random_collective(int size);
Part *part_start(Context *context, Collective call);
/* Take the owner's step of a schedule that has paused, and resume it. */
void part_take_owner_step(Part *part);
bool part_is_right(const Part *part);
/* Releases the request too. */
void part_free(Part *part);
