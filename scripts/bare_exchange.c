// The baseline of `make bench`: MPI_Alltoallv of one step's bytes, there and
// back, with no routing, quantising or reducing.
//
// usage: bare_exchange TOKENS HIDDEN TOPK STEPS
// It prints the median over steps of the slowest rank's time, in microseconds.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { WARMUP = 10, HALVES = 2, HUGE_PAGE = 2 << 20 };

// One half of a step sends the same number of bytes to every rank.
struct half {
	char *from, *to;
	int *counts, *offsets;
};

// The memory asks for transparent huge pages, as epbench's buffers do.
static void *filled(size_t size) {
	void *memory;
	if (posix_memalign(&memory, HUGE_PAGE, size)) MPI_Abort(MPI_COMM_WORLD, 1);
	madvise(memory, size, MADV_HUGEPAGE);
	return memset(memory, 1, size);
}

static struct half new_half(int bytes_each, int ranks) {
	size_t size = (size_t)bytes_each * ranks;
	struct half half = {filled(size), filled(size), filled(ranks * sizeof(int)), filled(ranks * sizeof(int))};
	for (int rank = 0; rank < ranks; rank++) {
		half.counts[rank] = bytes_each;
		half.offsets[rank] = rank * bytes_each;
	}
	return half;
}

static double time_step(const struct half *halves) {
	MPI_Barrier(MPI_COMM_WORLD);
	double start = MPI_Wtime();
	for (const struct half *h = halves; h < halves + HALVES; h++)
		MPI_Alltoallv(h->from, h->counts, h->offsets, MPI_BYTE, h->to, h->counts, h->offsets, MPI_BYTE, MPI_COMM_WORLD);
	return MPI_Wtime() - start;
}

static int by_value(const void *a, const void *b) {
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

int main(int argc, char **argv) {
	if (argc != 5) {
		fprintf(stderr, "usage: bare_exchange TOKENS HIDDEN TOPK STEPS\n");
		return 2;
	}
	int tokens = atoi(argv[1]), hidden = atoi(argv[2]), topk = atoi(argv[3]), steps = atoi(argv[4]);
	int rank, ranks;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	int rows_each = tokens * topk / ranks, fp8_row = hidden + 4 * ((hidden + 127) / 128) + 16, bf16_row = 2 * hidden;
	struct half halves[HALVES] = {new_half(rows_each * fp8_row, ranks), new_half(rows_each * bf16_row, ranks)};
	double *seconds = filled(steps * sizeof *seconds);
	for (int step = 0; step < WARMUP; step++) time_step(halves);
	for (int step = 0; step < steps; step++) seconds[step] = time_step(halves);

	MPI_Allreduce(MPI_IN_PLACE, seconds, steps, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	qsort(seconds, steps, sizeof *seconds, by_value);
	if (rank == 0) printf("%.2f\n", seconds[(steps - 1) / 2] * 1e6);
	return MPI_Finalize();
}
