/* The calls that libmpi answers by itself. They work at any time, and start no interpreter. */
#pragma once
#include <stdio.h>
#include <time.h>

#include "mpi.h"

static inline int local_Get_version(int *version, int *subversion) {
    if (!version || !subversion) return MPI_ERR_ARG;
    *version = MPI_VERSION, *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

static inline int local_Get_library_version(char *version, int *resultlen) {
    if (!version || !resultlen) return MPI_ERR_ARG;
    *resultlen = sprintf(version, "mpiaio " MPIAIO_VERSION);
    return MPI_SUCCESS;
}

/* This is MPICH's ABI, and not the standard one. mpi4py chooses its module by the answer. */
static inline int local_Abi_get_version(int *abi_major, int *abi_minor) {
    if (!abi_major || !abi_minor) return MPI_ERR_ARG;
    *abi_major = *abi_minor = -1;
    return MPI_SUCCESS;
}

static inline double seconds_from(int (*query)(clockid_t, struct timespec *)) {
    struct timespec time;
    query(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline double local_Wtime(void) { return seconds_from(clock_gettime); }
static inline double local_Wtick(void) { return seconds_from(clock_getres); }

static inline int local_Get_address(const void *location, MPI_Aint *address) {
    if (!address) return MPI_ERR_ARG;
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

#define local_Address local_Get_address

static inline MPI_Aint local_Aint_add(MPI_Aint base, MPI_Aint disp) { return base + disp; }
static inline MPI_Aint local_Aint_diff(MPI_Aint one, MPI_Aint other) { return one - other; }

/* No buffer of a compiled program may be on a GPU. */
static inline int local_GPU_query_support(int gpu_type, int *is_supported) {
    (void)gpu_type;
    if (!is_supported) return MPI_ERR_ARG;
    *is_supported = 0;
    return MPI_SUCCESS;
}

#define local_Query_cuda_support() 0
#define local_Query_hip_support() 0
#define local_Query_ze_support() 0
