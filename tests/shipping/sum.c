/* Prints the first word of its library's version, and the sum of the ranks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, sum, length;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    if (rank == 0) printf("%s %d\n", strtok(version, " "), sum);
    return MPI_Finalize();
}
