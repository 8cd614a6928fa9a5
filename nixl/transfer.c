// The timed path: one call posts a batch, and one call polls it.
#include "agent.h"

#include <stdlib.h>
#include <string.h>

// Makes room for `wanted` items in an array, or returns from the caller.
#define RESERVE(array, capacity, wanted) \
	do { \
		if ((wanted) > (capacity)) { \
			void *grown = realloc(array, 2 * (wanted) * sizeof *(array)); \
			if (!grown) return EPNIXL_NO_MEMORY; \
			(array) = grown; \
			(capacity) = 2 * (wanted); \
		} \
	} while (0)

static int describe(capi_xfer_dlist list, epnixl_address at, uint64_t size, uint64_t piece) {
	TRY(capi.xfer_dlist_clear(list));
	if (piece == 0) piece = size;
	for (uint64_t offset = 0; offset < size; offset += piece) {
		uint64_t left = size - offset;
		TRY(capi.xfer_dlist_add_desc(list, at.addr + offset, left < piece ? left : piece, at.device));
	}
	return CAPI_SUCCESS;
}

static int start(epnixl_agent *a, const epnixl_write *w, capi_xfer_req *request) {
	epnixl_name peer = epnixl_name_of(w->peer);
	// NIXL refuses an empty list of descriptors.
	if (w->size == 0) return capi.gen_notif(a->handle, peer.text, w->note, sizeof w->note, NULL);

	capi_xfer_dlist local = a->local[w->local.kind], remote = a->remote[w->remote.kind];
	TRY(describe(local, w->local, w->size, w->piece));
	TRY(describe(remote, w->remote, w->size, w->piece));
	TRY(capi.opt_args_set_notif_msg(a->write_options, w->note, sizeof w->note));
	if (capi.create_xfer_req(a->handle, CAPI_XFER_OP_WRITE, local, remote, peer.text, request, a->write_options) < 0) {
		// The C API gives one status for both.
		return epnixl_loaded(a, w->peer) ? EPNIXL_UNREGISTERED : CAPI_ERROR_NOT_FOUND;
	}
	return capi.post_xfer_req(a->handle, *request, a->write_options);
}

static void release(epnixl_agent *a, epnixl_send *send) {
	if (!send->request) return;
	capi.release_xfer_req(a->handle, send->request);
	capi.destroy_xfer_req(send->request);
	send->request = NULL;
}

// Drops the sends that are done, and moves the first that failed to a->failed.
// Later failures wait their turn, so that none goes unreported.
static void sweep(epnixl_agent *a) {
	size_t kept = 0;
	a->failed.status = CAPI_SUCCESS;
	for (size_t i = 0; i < a->send_count; i++) {
		epnixl_send *send = &a->sends[i];
		if (send->status != CAPI_IN_PROG) release(a, send);
		if (send->status < 0 && a->failed.status == CAPI_SUCCESS) {
			a->failed = *send;
		} else if (send->status != CAPI_SUCCESS) {
			a->sends[kept++] = *send;
		}
	}
	a->send_count = kept;
}

int epnixl_post(epnixl_agent *a, const epnixl_write *writes, size_t count) {
	RESERVE(a->sends, a->send_capacity, a->send_count + count);
	for (size_t i = 0; i < count; i++) {
		epnixl_send *send = &a->sends[a->send_count++];
		*send = (epnixl_send){.peer = writes[i].peer, .size = writes[i].size};
		send->status = start(a, &writes[i], &send->request);
	}
	sweep(a);
	return CAPI_SUCCESS;
}

static int receive_from(epnixl_agent *a, const char *sender) {
	int peer = epnixl_rank_of(sender);
	size_t count;
	TRY(capi.notif_map_get_notifs_size(a->notif_map, sender, &count));
	RESERVE(a->inbox, a->inbox_capacity, a->inbox_count + count);
	for (size_t i = 0; i < count; i++) {
		const void *note;
		size_t size;
		TRY(capi.notif_map_get_notif(a->notif_map, sender, i, &note, &size));
		if (peer < 0 || size != EPNIXL_NOTE_SIZE) return EPNIXL_STRANGER;
		epnixl_notification *received = &a->inbox[a->inbox_count++];
		received->peer = peer;
		memcpy(received->note, note, size);
	}
	return CAPI_SUCCESS;
}

static int receive(epnixl_agent *a) {
	size_t senders;
	TRY(capi.notif_map_clear(a->notif_map)); // get_notifs appends
	TRY(capi.get_notifs(a->handle, a->notif_map, NULL));
	TRY(capi.notif_map_size(a->notif_map, &senders));
	for (size_t i = 0; i < senders; i++) {
		const char *sender;
		TRY(capi.notif_map_get_agent_at(a->notif_map, i, &sender));
		TRY(receive_from(a, sender));
	}
	return CAPI_SUCCESS;
}

int epnixl_poll(epnixl_agent *a) {
	a->inbox_count = 0;
	TRY(receive(a));
	for (size_t i = 0; i < a->send_count; i++) {
		epnixl_send *send = &a->sends[i];
		if (send->status == CAPI_IN_PROG) send->status = capi.get_xfer_status(a->handle, send->request);
	}
	sweep(a);
	return CAPI_SUCCESS;
}

void epnixl_cancel(epnixl_agent *a, int peer) {
	size_t kept = 0;
	for (size_t i = 0; i < a->send_count; i++) {
		epnixl_send *send = &a->sends[i];
		if (send->peer != peer) {
			a->sends[kept++] = *send;
		} else if (send->status != CAPI_IN_PROG || !a->keeps_unfinished) {
			release(a, send);
		}
	}
	a->send_count = kept;
}
