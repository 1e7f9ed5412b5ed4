/* What the generated Fortran bindings need: the special arguments, and strings.
 *
 * A Fortran string is its characters, padded with blanks. Its length follows all other arguments.
 */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "mpi.h"
#include "runtime.h"

/* Give `name_` the other names that compilers use. A tool may define any of them. */
#define MANGLINGS(name, NAME) \
    EXPORTED extern __typeof__(name##_) name __attribute__((weak, alias(#name "_"))), \
        name##__ __attribute__((weak, alias(#name "_"))), \
        name##_in_capitals __asm__(NAME) __attribute__((weak, alias(#name "_")))

/* The common blocks of mpif.h. Only the addresses of their members matter. */
EXPORTED extern struct Mpipriv1 {
    MPI_Fint bottom, in_place, status_ignore[MPI_F_STATUS_SIZE];
} mpipriv1_;
EXPORTED extern struct Mpipriv2 {
    MPI_Fint statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore;
} mpipriv2_;
EXPORTED extern struct Mpiprivc {
    char argvs_null, argv_null;
} mpiprivc_;
EXPORTED extern MPI_Fint mpifcmb5_, mpifcmb9_, mpifcmba_;

static inline void *c_buffer(void *buffer) {
    if (buffer == &mpipriv1_.bottom) return MPI_BOTTOM;
    if (buffer == &mpipriv1_.in_place) return MPI_IN_PLACE;
    return buffer == &mpifcmba_ ? MPI_BUFFER_AUTOMATIC : buffer;
}

static inline MPI_Status *c_status(void *status) {
    bool is_ignored = status == mpipriv1_.status_ignore || status == mpipriv2_.statuses_ignore;
    return is_ignored ? MPI_STATUS_IGNORE : status;
}

static inline int *c_weights(int *weights) {
    return weights == &mpifcmb5_   ? MPI_UNWEIGHTED
           : weights == &mpifcmb9_ ? MPI_WEIGHTS_EMPTY
                                   : weights;
}

static inline int *c_errcodes(int *errcodes) {
    return errcodes == &mpipriv2_.errcodes_ignore ? MPI_ERRCODES_IGNORE : errcodes;
}

EXPORTED void mpi_conversion_fn_null_(void);

static inline void *c_procedure(void *procedure) {
    return procedure == (void *)mpi_conversion_fn_null_ ? NULL : procedure;
}

/* Each of these five makes one block of memory, for the caller to free. */
char *c_string(const char *text, int length); /* without the blanks at either end */
char *c_room(int length);                     /* for C to write a string to */
char **c_commands(const char *texts, int length, int count);
char **c_argv(const char *texts, int length); /* up to the first blank one */
char ***c_argvs(const char *texts, int length, int count);

enum { NOT_WRITTEN = 1 }; /* the first byte of a new `c_room` */

/* Copy what C has written to a `c_room`, if it has written anything. */
void fill_string(char *text, int length, const char *room);
bool is_root(const MPI_Comm *comm, const int *root);
/* Indices from C count from 0. */
void count_from_one(int *indices, int count);
