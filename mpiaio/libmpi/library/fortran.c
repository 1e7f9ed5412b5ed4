/* The part of libmpifort that is not generated. */
#include "fortran.h"

#include <stdio.h>

/* A program that includes mpif.h has its own copies, which take the place of these. */
struct Mpipriv1 mpipriv1_;
struct Mpipriv2 mpipriv2_;
struct Mpiprivc mpiprivc_;
MPI_Fint mpifcmb5_, mpifcmb9_, mpifcmba_;

__attribute__((constructor)) static void tell_c_of_ignored_statuses(void) {
    MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
}

/* ---- Strings ---- */

static void *allocate(size_t size) {
    void *memory = calloc(size, 1);
    if (!memory) {
        fputs("mpiaio: out of memory\n", stderr);
        abort();
    }
    return memory;
}

/* The target is zeroed, and has room for a terminator. */
static char *trim(char *target, const char *text, int length) {
    while (length && text[length - 1] == ' ') length--;
    while (length && *text == ' ') text++, length--;
    return memcpy(target, text, length);
}

static bool is_blank(const char *text, int length) {
    while (length && text[length - 1] == ' ') length--;
    return !length;
}

char *c_string(const char *text, int length) { return trim(allocate(length + 1), text, length); }

char *c_room(int length) {
    char *room = allocate(length + MPI_MAX_LIBRARY_VERSION_STRING); /* the longest of the limits */
    room[0] = NOT_WRITTEN;
    return room;
}

void fill_string(char *text, int length, const char *room) {
    if (room[0] == NOT_WRITTEN && !room[1]) return;
    memcpy(memset(text, ' ', length), room, strnlen(room, length));
}

static size_t list_size(int count, int length) {
    return (count + 1) * sizeof(char *) + (count * (length + 1ul) + 7) / 8 * 8;
}

/* The pointers, a null one, and then the strings. `step` is from one Fortran string to the next. */
static char **fill_list(char **list, const char *texts, int length, int count, size_t step) {
    char *strings = (char *)(list + count + 1);
    for (int index = 0; index < count; index++)
        list[index] = trim(strings + index * (length + 1ul), texts + index * step, length);
    return list;
}

static int count_until_blank(const char *texts, int length, size_t step) {
    int count = 0;
    while (!is_blank(texts + count * step, length)) count++;
    return count;
}

char **c_commands(const char *texts, int length, int count) {
    return fill_list(allocate(list_size(count, length)), texts, length, count, length);
}

char **c_argv(const char *texts, int length) {
    if (texts == &mpiprivc_.argv_null) return MPI_ARGV_NULL;
    return c_commands(texts, length, count_until_blank(texts, length, length));
}

/* Fortran's element (i, j) is argument j of command i. */
char ***c_argvs(const char *texts, int length, int count) {
    if (texts == &mpiprivc_.argvs_null) return MPI_ARGVS_NULL;
    size_t step = (size_t)count * length, size = count * sizeof(char **);
    for (int index = 0; index < count; index++)
        size += list_size(count_until_blank(texts + index * length, length, step), length);
    char ***lists = allocate(size + 1), *next = (char *)(lists + count);
    for (int index = 0; index < count; index++) {
        int arguments = count_until_blank(texts + index * length, length, step);
        lists[index] = fill_list((char **)next, texts + index * length, length, arguments, step);
        next += list_size(arguments, length);
    }
    return lists;
}

bool is_root(const MPI_Comm *comm, const int *root) {
    int rank;
    return PMPI_Comm_rank(*comm, &rank) == MPI_SUCCESS && rank == *root;
}

void count_from_one(int *indices, int count) {
    for (int index = 0; index < count; index++) indices[index] += indices[index] >= 0;
}

/* ---- The predefined callbacks ---- */

#define COPY_FUNCTION(name, NAME, Value, copies) \
    EXPORTED void name##_(void *object, void *keyval, void *extra_state, Value *value, \
                          Value *copy, int *flag, int *ierror) { \
        (void)object, (void)keyval, (void)extra_state; \
        if ((*flag = copies)) *copy = *value; \
        *ierror = MPI_SUCCESS; \
    } \
    MANGLINGS(name, NAME)

#define DELETE_FUNCTION(name, NAME) \
    EXPORTED void name##_(void *object, void *keyval, void *value, void *extra_state, \
                          int *ierror) { \
        (void)object, (void)keyval, (void)value, (void)extra_state; \
        *ierror = MPI_SUCCESS; \
    } \
    MANGLINGS(name, NAME)

#define ATTRIBUTE_FUNCTIONS(prefix, PREFIX, Value) \
    COPY_FUNCTION(prefix##dup_fn, PREFIX "DUP_FN", Value, 1); \
    COPY_FUNCTION(prefix##null_copy_fn, PREFIX "NULL_COPY_FN", Value, 0); \
    DELETE_FUNCTION(prefix##null_delete_fn, PREFIX "NULL_DELETE_FN")

ATTRIBUTE_FUNCTIONS(mpi_, "MPI_", MPI_Fint);
ATTRIBUTE_FUNCTIONS(mpi_comm_, "MPI_COMM_", MPI_Aint);
ATTRIBUTE_FUNCTIONS(mpi_type_, "MPI_TYPE_", MPI_Aint);
ATTRIBUTE_FUNCTIONS(mpi_win_, "MPI_WIN_", MPI_Aint);

void mpi_conversion_fn_null_(void) {} /* only its address is used */
MANGLINGS(mpi_conversion_fn_null, "MPI_CONVERSION_FN_NULL");

/* A call that the compiler cannot see into makes it store its argument, and load it again. */
EXPORTED void mpi_f_sync_reg_(void *buffer) { (void)buffer; }
MANGLINGS(mpi_f_sync_reg, "MPI_F_SYNC_REG");
