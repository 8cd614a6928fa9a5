// The MPI calls that are used, declared once for every ABI.
#ifndef EPBENCH_MPI_CALLS_H
#define EPBENCH_MPI_CALLS_H

#include <stdint.h>

#if !defined(__LP64__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mpi_handle needs a 64-bit little-endian target"
#endif

// A pointer, or in MPICH's ABI an int. Either travels in one register, and an
// int stored into a zeroed handle is its value. Only arrays need the true size.
typedef uintptr_t mpi_handle;

// Room for any ABI's MPI_Status, and for its error and version strings.
typedef struct {
	uint64_t words[4];
} mpi_status;
enum { MPI_TEXT_SIZE = 8192 };

typedef struct {
	mpi_handle world, self, byte, errors_return;
	int any_source, thread_funneled;
	int handle_size, status_size, source_offset, error_offset;

	int (*Get_library_version)(char *text, int *length);
	int (*Error_string)(int code, char *text, int *length);
	int (*Init_thread)(int *argc, char ***argv, int required, int *provided);
	int (*Finalize)(void);
	int (*Abort)(mpi_handle comm, int code);
	int (*Comm_set_errhandler)(mpi_handle comm, mpi_handle handler);
	int (*Comm_rank)(mpi_handle comm, int *rank);
	int (*Comm_size)(mpi_handle comm, int *size);
	int (*Comm_dup)(mpi_handle comm, mpi_handle *copy);
	int (*Ibarrier)(mpi_handle comm, mpi_handle *request);
	int (*Isend)(const void *data, int count, mpi_handle type, int to, int tag, mpi_handle comm, mpi_handle *request);
	int (*Irecv)(void *data, int count, mpi_handle type, int from, int tag, mpi_handle comm, mpi_handle *request);
	int (*Improbe)(int from, int tag, mpi_handle comm, int *found, mpi_handle *message, void *status);
	int (*Imrecv)(void *data, int count, mpi_handle type, mpi_handle *message, mpi_handle *request);
	int (*Get_count)(const void *status, mpi_handle type, int *count);
	int (*Test)(mpi_handle *request, int *done, void *status);
	int (*Testsome)(int count, void *requests, int *finished, int *indices, void *statuses);
	int (*Cancel)(mpi_handle *request);
	int (*Request_free)(mpi_handle *request);
} mpi_library;

// Go fills this in, once: a process holds one MPI.
extern mpi_library mpi;

// Results come back by value, since a pointer passed to C costs Go an
// allocation. An error field, or a plain int result, is MPI's error code.
typedef struct {
	int error;
	mpi_handle handle;
} mpi_made;

typedef struct {
	int error, funneled, rank, size;
} mpi_joined;

typedef struct {
	int error, found, from, size;
	mpi_handle message;
} mpi_probed;

typedef struct {
	int error, done;
} mpi_tested;

int mpi_version(char *text);
int mpi_error_text(int code, char *text);
mpi_joined mpi_join(void);
mpi_made mpi_new_communicator(void);
mpi_made mpi_start_barrier(mpi_handle comm);
int mpi_leave(void);
void mpi_run_exit_handlers(void);
void mpi_abort_job(int code);

mpi_made mpi_start_send(mpi_handle comm, int to, const void *data, int size);
mpi_probed mpi_claim_message(mpi_handle comm);
mpi_made mpi_start_receive(mpi_handle message, void *data, int size);
mpi_tested mpi_test_request(mpi_handle request);

typedef struct {
	uintptr_t addr;
	int size, peer, tag;
	_Bool sending, under_way;
} mpi_transfer;

typedef struct {
	int error;
	int culprit; // the transfer that failed, or -1 if MPI does not say
	int count;   // how many were posted, or have newly finished
} mpi_progress;

// requests and statuses each have room for count entries of any ABI.
mpi_progress mpi_start_batch(mpi_handle comm, mpi_transfer *transfers, int count, mpi_handle *requests);
mpi_progress mpi_poll_batch(mpi_transfer *transfers, int count, mpi_handle *requests, int *finished, mpi_status *statuses);
void mpi_abandon_batch(mpi_transfer *transfers, int count, mpi_handle *requests);

#endif
