#define _GNU_SOURCE
#include "binding.h"

#include <dlfcn.h>

#define DEFINE(result, symbol, parameters, arguments) \
	static void *symbol##_address; \
	result dl_##symbol parameters { return ((result(*) parameters)symbol##_address)arguments; }
VERBS_CALLS(DEFINE)

#define LIST(result, symbol, parameters, arguments) {#symbol, &symbol##_address},
verbs_symbol verbs_symbols[VERBS_SYMBOLS] = {VERBS_CALLS(LIST)};

const char *verbs_path(void) {
	Dl_info info;
	return dladdr(ibv_open_device_address, &info) ? info.dli_fname : "";
}

struct ibv_mr *verbs_register(struct ibv_pd *pd, uint64_t address, size_t size, unsigned access) {
	return dl_ibv_reg_mr_iova2(pd, (void *)address, size, address, access);
}

size_t verbs_progress(verbs_transfer *transfers, size_t count, int *failed) {
	size_t unfinished = 0;
	for (verbs_transfer *t = transfers; t < transfers + count; t++) {
		if (!verbs_idle(t->queue)) verbs_poll(t->queue);
		bool posted = verbs_post(t->queue, &t->send);
		if (t->queue->status && *failed < 0) *failed = t->tag;
		if (!posted || !verbs_idle(t->queue)) transfers[unfinished++] = *t;
	}
	return unfinished;
}
