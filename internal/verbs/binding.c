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

long verbs_progress(verbs_transfer *transfers, long count) {
	long unfinished = 0;
	for (long i = 0; i < count; i++) {
		verbs_queue *queue = transfers[i].queue;
		if (!verbs_idle(queue)) verbs_poll(queue);
		bool posted = verbs_post(queue, &transfers[i].send);
		if (queue->status) return -1 - i;
		if (posted && verbs_idle(queue)) continue;
		// A swap, so that a failure further on finds every transfer still listed once.
		verbs_transfer kept = transfers[i];
		transfers[i] = transfers[unfinished];
		transfers[unfinished++] = kept;
	}
	return unfinished;
}
