// An agent as Go sees it. Calls that return int return a NIXL status.
#pragma once

#include "capi.h"

enum { EPNIXL_NOTE_SIZE = 16 };

// Our own errors, well clear of NIXL's.
enum { EPNIXL_NO_MEMORY = -100, EPNIXL_NO_PLUGIN = -101, EPNIXL_STRANGER = -102, EPNIXL_UNREGISTERED = -103 };

typedef struct {
	uint64_t addr, device;
	unsigned kind; // CAPI_MEM_*
} epnixl_address;

typedef struct {
	int peer;
	epnixl_address local, remote;
	uint64_t size, piece;
	uint8_t note[EPNIXL_NOTE_SIZE];
} epnixl_write;

// A write in flight, or one whose failure is yet to be reported.
typedef struct {
	int peer, status;
	uint64_t size;
	capi_xfer_req request;
} epnixl_send;

typedef struct {
	int peer;
	uint8_t note[EPNIXL_NOTE_SIZE];
} epnixl_notification;

typedef struct {
	capi_agent handle;
	capi_backend backend;
	capi_opt_args write_options;
	capi_xfer_dlist local[2], remote[2]; // by kind of memory
	capi_notif_map notif_map;

	// LIBFABRIC's pending completions point at their request, so an unfinished one must not be released.
	bool keeps_unfinished;
	epnixl_send *sends;
	size_t send_count, send_capacity;
	epnixl_send failed; // of the last post or poll, if its status is negative
	epnixl_notification *inbox;
	size_t inbox_count, inbox_capacity;
} epnixl_agent;

// An agent's name in NIXL is made from its rank, so a notification says who
// sent it even before the sender's metadata is loaded.
typedef struct {
	char text[16];
} epnixl_name;
epnixl_name epnixl_name_of(int rank);
int epnixl_rank_of(const char *name); // or -1

// The agent starts zeroed. Destroy it however far creation got.
int epnixl_create(epnixl_agent *a, int rank, bool etcd);
int epnixl_create_backend(epnixl_agent *a, const char *plugin);
int epnixl_destroy(epnixl_agent *a);

int epnixl_set_registered(epnixl_agent *a, epnixl_address at, uint64_t size, bool registered);

int epnixl_metadata(epnixl_agent *a, void **data, size_t *size);
int epnixl_load(epnixl_agent *a, const void *data, size_t size, int *peer);
int epnixl_invalidate(epnixl_agent *a, int peer);
bool epnixl_loaded(epnixl_agent *a, int peer);

int epnixl_publish(epnixl_agent *a);
int epnixl_fetch(epnixl_agent *a, int peer);
int epnixl_withdraw(epnixl_agent *a);

int epnixl_post(epnixl_agent *a, const epnixl_write *writes, size_t count);
int epnixl_poll(epnixl_agent *a);
void epnixl_cancel(epnixl_agent *a, int peer);

// Private to the C files.
#define capi epnixl_capi
#define TRY(call) \
	do { \
		int status_ = (call); \
		if (status_ < 0) return status_; \
	} while (0)
