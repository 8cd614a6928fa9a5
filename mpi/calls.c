#include "calls.h"

#include <string.h>

mpi_library mpi;

enum { CONTROL_TAG = 0 };

static int status_field(const void *status, int offset) {
	int value;
	memcpy(&value, (const char *)status + offset, sizeof value);
	return value;
}

int mpi_version(char *text) {
	int length;
	return mpi.Get_library_version(text, &length);
}

int mpi_error_text(int code, char *text) {
	int length;
	return mpi.Error_string(code, text, &length);
}

mpi_joined mpi_join(void) {
	mpi_joined r = {0};
	int provided = 0;
	r.error = mpi.Init_thread(NULL, NULL, mpi.thread_funneled, &provided);
	r.funneled = provided >= mpi.thread_funneled;
	// An error that belongs to no communicator goes to WORLD's handler before
	// MPI 4, and to SELF's since.
	if (!r.error) r.error = mpi.Comm_set_errhandler(mpi.world, mpi.errors_return);
	if (!r.error) r.error = mpi.Comm_set_errhandler(mpi.self, mpi.errors_return);
	if (!r.error) r.error = mpi.Comm_rank(mpi.world, &r.rank);
	if (!r.error) r.error = mpi.Comm_size(mpi.world, &r.size);
	return r;
}

mpi_made mpi_new_communicator(void) {
	mpi_made r = {0};
	r.error = mpi.Comm_dup(mpi.world, &r.handle);
	return r;
}

mpi_made mpi_start_barrier(mpi_handle comm) {
	mpi_made r = {0};
	r.error = mpi.Ibarrier(comm, &r.handle);
	return r;
}

int mpi_leave(void) { return mpi.Finalize(); }

void mpi_abort_job(int code) { mpi.Abort(mpi.world, code); }

mpi_made mpi_start_send(mpi_handle comm, int to, const void *data, int size) {
	mpi_made r = {0};
	r.error = mpi.Isend(data, size, mpi.byte, to, CONTROL_TAG, comm, &r.handle);
	return r;
}

mpi_probed mpi_claim_message(mpi_handle comm) {
	mpi_probed r = {0};
	mpi_status status;
	// A probe that finds nothing makes progress afterwards, so only a second
	// one sees what has arrived since the last poll.
	for (int try = 0; try < 2 && !r.error && !r.found; try++)
		r.error = mpi.Improbe(mpi.any_source, CONTROL_TAG, comm, &r.found, &r.message, &status);
	if (r.error || !r.found) return r;
	r.from = status_field(&status, mpi.source_offset);
	r.error = mpi.Get_count(&status, mpi.byte, &r.size);
	return r;
}

mpi_made mpi_start_receive(mpi_handle message, void *data, int size) {
	mpi_made r = {0};
	r.error = mpi.Imrecv(data, size, mpi.byte, &message, &r.handle);
	return r;
}

mpi_tested mpi_test_request(mpi_handle request) {
	mpi_tested r = {0};
	mpi_status status;
	r.error = mpi.Test(&request, &r.done, &status);
	return r;
}

static mpi_handle *request_at(mpi_handle *requests, int index) {
	return (mpi_handle *)((char *)requests + (size_t)index * mpi.handle_size);
}

mpi_progress mpi_start_batch(mpi_handle comm, mpi_transfer *transfers, int count, mpi_handle *requests) {
	for (int i = 0; i < count; i++) {
		mpi_transfer *t = &transfers[i];
		void *data = (void *)t->addr;
		mpi_handle *request = request_at(requests, i);
		int error = t->sending ? mpi.Isend(data, t->size, mpi.byte, t->peer, t->tag, comm, request)
		                       : mpi.Irecv(data, t->size, mpi.byte, t->peer, t->tag, comm, request);
		if (error) return (mpi_progress){.error = error, .culprit = i, .count = i};
		t->under_way = 1;
	}
	return (mpi_progress){.culprit = -1, .count = count};
}

mpi_progress mpi_poll_batch(mpi_transfer *transfers, int count, mpi_handle *requests, int *finished, mpi_status *statuses) {
	mpi_progress r = {.culprit = -1};
	r.error = mpi.Testsome(count, requests, &r.count, finished, statuses);
	if (r.count < 0) r.count = 0; // MPI_UNDEFINED: none was under way
	for (int i = 0; i < r.count; i++) {
		transfers[finished[i]].under_way = 0;
		if (!r.error || r.culprit >= 0) continue;
		int error = status_field((char *)statuses + (size_t)i * mpi.status_size, mpi.error_offset);
		if (error) {
			r.error = error;
			r.culprit = finished[i];
		}
	}
	return r;
}

void mpi_abandon_batch(mpi_transfer *transfers, int count, mpi_handle *requests) {
	for (int i = 0; i < count; i++) {
		if (!transfers[i].under_way) continue;
		transfers[i].under_way = 0;
		// Cancelling a send is deprecated, and few libraries can.
		if (!transfers[i].sending) mpi.Cancel(request_at(requests, i));
		mpi.Request_free(request_at(requests, i));
	}
}
