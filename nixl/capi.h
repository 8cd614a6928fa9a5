// The part of NIXL's C API (src/bindings/rust/wrapper.h) that we call.
// testdata/check_header.c compares all of it with the real header.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Any negative status is an error. Which one differs between versions.
enum {
	CAPI_SUCCESS = 0,
	CAPI_IN_PROG = 1,
	CAPI_ERROR_INVALID_PARAM = -1,
	CAPI_ERROR_BACKEND = -2,
	CAPI_ERROR_NOT_FOUND = -6,
};
enum { CAPI_MEM_DRAM = 0, CAPI_MEM_VRAM = 1 };
enum { CAPI_XFER_OP_WRITE = 1 };
enum { CAPI_THREAD_SYNC_NONE = 0, CAPI_THREAD_SYNC_STRICT = 1 };

typedef struct nixl_capi_agent_s *capi_agent;
typedef struct nixl_capi_backend_s *capi_backend;
typedef struct nixl_capi_mem_list_s *capi_mem_list;
typedef struct nixl_capi_notif_map_s *capi_notif_map;
typedef struct nixl_capi_opt_args_s *capi_opt_args;
typedef struct nixl_capi_params_s *capi_params;
typedef struct nixl_capi_reg_dlist_s *capi_reg_dlist;
typedef struct nixl_capi_xfer_dlist_s *capi_xfer_dlist;
typedef struct nixl_capi_xfer_req_s *capi_xfer_req;

typedef struct {
	bool enable_prog_thread;
	bool enable_listen_thread;
	int listen_port;
	unsigned thread_sync;
	unsigned num_workers;
	uint64_t pthr_delay_us;
	uint64_t lthr_delay_us;
	bool capture_telemetry;
} capi_config;

// Each is nixl_capi_NAME, and returns a status.
#define CAPI_CALLS(X) \
	X(create_configured_agent, const char *, const capi_config *, capi_agent *) \
	X(destroy_agent, capi_agent) \
	X(get_plugin_params, capi_agent, const char *, capi_mem_list *, capi_params *) \
	X(destroy_params, capi_params) \
	X(destroy_mem_list, capi_mem_list) \
	X(create_backend, capi_agent, const char *, capi_params, capi_backend *) \
	X(destroy_backend, capi_backend) \
	X(create_reg_dlist, unsigned, capi_reg_dlist *) \
	X(reg_dlist_add_desc, capi_reg_dlist, uintptr_t, size_t, uint64_t, const void *, size_t) \
	X(destroy_reg_dlist, capi_reg_dlist) \
	X(register_mem, capi_agent, capi_reg_dlist, capi_opt_args) \
	X(deregister_mem, capi_agent, capi_reg_dlist, capi_opt_args) \
	X(get_local_md, capi_agent, void **, size_t *) \
	X(load_remote_md, capi_agent, const void *, size_t, char **) \
	X(invalidate_remote_md, capi_agent, const char *) \
	X(send_local_md, capi_agent, capi_opt_args) \
	X(fetch_remote_md, capi_agent, const char *, capi_opt_args) \
	X(check_remote_md, capi_agent, const char *, capi_xfer_dlist) \
	X(invalidate_local_md, capi_agent, capi_opt_args) \
	X(create_opt_args, capi_opt_args *) \
	X(opt_args_set_has_notif, capi_opt_args, bool) \
	X(opt_args_set_notif_msg, capi_opt_args, const void *, size_t) \
	X(opt_args_set_skip_desc_merge, capi_opt_args, bool) \
	X(destroy_opt_args, capi_opt_args) \
	X(create_xfer_dlist, unsigned, capi_xfer_dlist *) \
	X(xfer_dlist_add_desc, capi_xfer_dlist, uintptr_t, size_t, uint64_t) \
	X(xfer_dlist_clear, capi_xfer_dlist) \
	X(destroy_xfer_dlist, capi_xfer_dlist) \
	X(create_xfer_req, capi_agent, unsigned, capi_xfer_dlist, capi_xfer_dlist, const char *, capi_xfer_req *, \
	  capi_opt_args) \
	X(post_xfer_req, capi_agent, capi_xfer_req, capi_opt_args) \
	X(get_xfer_status, capi_agent, capi_xfer_req) \
	X(release_xfer_req, capi_agent, capi_xfer_req) \
	X(destroy_xfer_req, capi_xfer_req) \
	X(gen_notif, capi_agent, const char *, const void *, size_t, capi_opt_args) \
	X(create_notif_map, capi_notif_map *) \
	X(get_notifs, capi_agent, capi_notif_map, capi_opt_args) \
	X(notif_map_size, capi_notif_map, size_t *) \
	X(notif_map_get_agent_at, capi_notif_map, size_t, const char **) \
	X(notif_map_get_notifs_size, capi_notif_map, const char *, size_t *) \
	X(notif_map_get_notif, capi_notif_map, const char *, size_t, const void **, size_t *) \
	X(notif_map_clear, capi_notif_map) \
	X(destroy_notif_map, capi_notif_map)

#define CAPI_FIELD(name, ...) int (*name)(__VA_ARGS__);
extern struct epnixl_calls {
	CAPI_CALLS(CAPI_FIELD)
} epnixl_capi;

// Returns the name of the i-th call, or NULL after the last.
const char *epnixl_call_name(int i);
void epnixl_bind_call(int i, void *address);

// Returns the file that the bound calls came from.
const char *epnixl_library_path(void);
