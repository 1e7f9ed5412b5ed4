/* A job of several engines in this process, with real transports and progress threads.
 *
 * A sleep has no time limit here, so a lost wake-up hangs the case. */
#pragma once
#include "arrays.h"
#include "core/core.h"
#include "harness.h"

enum { MOST_PROCESSES = 4 };

typedef enum { SHARED_MEMORY, TCP, NO_LINKS } Medium;

typedef struct Process {
    Engine *engine;
    Peer *peers[MOST_PROCESSES];
} Process;

extern struct Job {
    int size, threads; /* the second for each rank */
    bool polls;        /* or else a waiter sleeps at once */
    Process processes[MOST_PROCESSES];
} job;

void job_begin(int size, Medium medium);
void job_end(void);
void link_pair(Medium medium, Link *links[2]);
void job_attach(int rank, int other, Link *link);
Context *job_context(int rank, uint64_t id);
/* Run this on so many threads for each rank, and wait for them. */
void job_run(int threads, void (*program)(int rank, int thread));
/* Stop the rank's engine and close its links, with no goodbye. */
void job_kill(int rank);

/* The owner of an adopted request is a flag, which this sets. */
void take_events(Engine *engine);
/* As a blocking call waits. */
void block_until(Engine *engine, const int *flag);
/* In one of the ways in which a program waits, as the seed decides. It takes NULL too. */
void wait_for(Request *request);
/* Likewise, and then check that it has succeeded, and release it. */
void complete(Request *request);
