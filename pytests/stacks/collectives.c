/* Checks MPI's collectives, with messages below and above the usual rendezvous thresholds. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { LONGEST = 1 << 15, MOST_RANKS = 8 };

static int rank, size, out[MOST_RANKS * LONGEST], in[MOST_RANKS * LONGEST];

static void expect(const char *what, int got, int wanted)
{
    if (got == wanted)
        return;
    fprintf(stderr, "rank %d: %s gave %d, not %d\n", rank, what, got, wanted);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(int count)
{
    for (int i = 0; i < size * count; i++)
        out[i] = i + rank;
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        expect("allreduce", in[i], size * i + size * (size - 1) / 2);
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < size * count; i++)
        expect("alltoall", in[i], rank * count + i % count + i / count);
    MPI_Bcast(out, count, MPI_INT, size - 1, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        expect("bcast", out[i], i + size - 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    char host[64] = "";

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect("the size", size <= MOST_RANKS, 1);
    for (int count = 1; count <= LONGEST; count *= 32)
        check(count);
    gethostname(host, sizeof(host));
    printf("rank %d of %d on %s: right\n", rank, size, host);
    return MPI_Finalize();
}
