// Set-up and tear-down.
#include "agent.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_PREFIX "rank"

epnixl_name epnixl_name_of(int rank) {
	epnixl_name name;
	snprintf(name.text, sizeof name.text, NAME_PREFIX "%d", rank);
	return name;
}

int epnixl_rank_of(const char *name) {
	if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0) return -1;
	const char *digits = name + strlen(NAME_PREFIX);
	char *end;
	long rank = strtol(digits, &end, 10);
	return end == digits || *end || rank < 0 || rank > INT_MAX ? -1 : (int)rank;
}

int epnixl_create(epnixl_agent *a, int rank, bool etcd) {
	capi_config config = {
		// The etcd client loads metadata from a thread of its own.
		.thread_sync = etcd ? CAPI_THREAD_SYNC_STRICT : CAPI_THREAD_SYNC_NONE,
		.num_workers = 1,
		// How long that thread sleeps when idle. At 0 it spins.
		.lthr_delay_us = 100000,
	};
	TRY(capi.create_configured_agent(epnixl_name_of(rank).text, &config, &a->handle));
	TRY(capi.create_notif_map(&a->notif_map));
	for (unsigned kind = CAPI_MEM_DRAM; kind <= CAPI_MEM_VRAM; kind++) {
		TRY(capi.create_xfer_dlist(kind, &a->local[kind]));
		TRY(capi.create_xfer_dlist(kind, &a->remote[kind]));
	}
	TRY(capi.create_opt_args(&a->write_options));
	TRY(capi.opt_args_set_has_notif(a->write_options, true));
	// The pieces of a write are adjacent, and must not be joined up again.
	return capi.opt_args_set_skip_desc_merge(a->write_options, true);
}

int epnixl_create_backend(epnixl_agent *a, const char *plugin) {
	capi_mem_list kinds;
	capi_params params;
	if (capi.get_plugin_params(a->handle, plugin, &kinds, &params) < 0) return EPNIXL_NO_PLUGIN;
	int status = capi.create_backend(a->handle, plugin, params, &a->backend);
	capi.destroy_params(params);
	capi.destroy_mem_list(kinds);
	return status;
}

int epnixl_destroy(epnixl_agent *a) {
	if (a->write_options) capi.destroy_opt_args(a->write_options);
	for (unsigned kind = CAPI_MEM_DRAM; kind <= CAPI_MEM_VRAM; kind++) {
		if (a->local[kind]) capi.destroy_xfer_dlist(a->local[kind]);
		if (a->remote[kind]) capi.destroy_xfer_dlist(a->remote[kind]);
	}
	if (a->notif_map) capi.destroy_notif_map(a->notif_map);
	if (a->backend) capi.destroy_backend(a->backend);
	free(a->sends);
	free(a->inbox);
	return a->handle ? capi.destroy_agent(a->handle) : CAPI_SUCCESS;
}

int epnixl_set_registered(epnixl_agent *a, epnixl_address at, uint64_t size, bool registered) {
	capi_reg_dlist list;
	TRY(capi.create_reg_dlist(at.kind, &list));
	int status = capi.reg_dlist_add_desc(list, at.addr, size, at.device, NULL, 0);
	if (status >= 0) status = (registered ? capi.register_mem : capi.deregister_mem)(a->handle, list, NULL);
	capi.destroy_reg_dlist(list);
	return status;
}

int epnixl_metadata(epnixl_agent *a, void **data, size_t *size) { return capi.get_local_md(a->handle, data, size); }

int epnixl_load(epnixl_agent *a, const void *data, size_t size, int *peer) {
	char *name;
	TRY(capi.load_remote_md(a->handle, data, size, &name));
	*peer = epnixl_rank_of(name);
	if (*peer < 0) capi.invalidate_remote_md(a->handle, name);
	free(name);
	return *peer < 0 ? EPNIXL_STRANGER : CAPI_SUCCESS;
}

int epnixl_invalidate(epnixl_agent *a, int peer) {
	return capi.invalidate_remote_md(a->handle, epnixl_name_of(peer).text);
}

bool epnixl_loaded(epnixl_agent *a, int peer) {
	return capi.check_remote_md(a->handle, epnixl_name_of(peer).text, NULL) == CAPI_SUCCESS;
}

int epnixl_publish(epnixl_agent *a) { return capi.send_local_md(a->handle, NULL); }

int epnixl_fetch(epnixl_agent *a, int peer) { return capi.fetch_remote_md(a->handle, epnixl_name_of(peer).text, NULL); }

int epnixl_withdraw(epnixl_agent *a) { return capi.invalidate_local_md(a->handle, NULL); }
