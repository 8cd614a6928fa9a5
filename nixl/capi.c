#define _GNU_SOURCE
#include "capi.h"

#include <dlfcn.h>
#include <string.h>

struct epnixl_calls epnixl_capi;

#define ENTRY(name, ...) {"nixl_capi_" #name, &epnixl_capi.name},
static const struct {
	const char *name;
	void *slot;
} calls[] = {CAPI_CALLS(ENTRY){NULL, NULL}};

const char *epnixl_call_name(int i) { return calls[i].name; }

void epnixl_bind_call(int i, void *address) { memcpy(calls[i].slot, &address, sizeof address); }

const char *epnixl_library_path(void) {
	Dl_info info;
	return dladdr((void *)epnixl_capi.destroy_agent, &info) ? info.dli_fname : NULL;
}
