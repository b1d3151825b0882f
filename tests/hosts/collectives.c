// An all-reduce and an all-to-all, small enough to go eagerly and large enough for a rendezvous.
// Every value is checked, and rank 0 prints how many were wrong.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static long Value(int from, int to, int index) { return (from * 16L + to) * 1000003 + index; }

static long CountMistakes(int rank, int ranks, int count) {
  long* sent = calloc((size_t)ranks * count, sizeof *sent);
  long* received = calloc((size_t)ranks * count, sizeof *received);
  long mistakes = 0;
  for (int at = 0; at < ranks * count; ++at) sent[at] = Value(rank, at / count, at % count);

  MPI_Allreduce(sent, received, count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  for (int at = 0; at < count; ++at) {
    for (int from = 0; from < ranks; ++from) received[at] -= Value(from, 0, at);
    mistakes += received[at] != 0;
  }

  MPI_Alltoall(sent, count, MPI_LONG, received, count, MPI_LONG, MPI_COMM_WORLD);
  for (int at = 0; at < ranks * count; ++at) {
    mistakes += received[at] != Value(at / count, rank, at % count);
  }
  free(sent);
  free(received);
  return mistakes;
}

int main(int argc, char** argv) {
  int rank;
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  long mistakes = 0;
  for (int count = 1; count <= 1 << 18; count *= 8) mistakes += CountMistakes(rank, ranks, count);
  if (mistakes != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, %ld mistakes\n", ranks, mistakes);
  return MPI_Finalize();
}
