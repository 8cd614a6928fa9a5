// libibverbs, opened at run time. dl_ibv_alloc_pd calls ibv_alloc_pd, and so on.
#ifndef EPBENCH_VERBS_BINDING_H
#define EPBENCH_VERBS_BINDING_H

#include "queue.h"

#include "calls.h"

#define DECLARE(result, symbol, parameters, arguments) result dl_##symbol parameters;
VERBS_CALLS(DECLARE)
#undef DECLARE

// A verbs_symbol says where the address of one call must be stored.
typedef struct {
	const char *name;
	void **address;
} verbs_symbol;

#define COUNT(result, symbol, parameters, arguments) +1
enum { VERBS_SYMBOLS = 0 VERBS_CALLS(COUNT) };
#undef COUNT

extern verbs_symbol verbs_symbols[VERBS_SYMBOLS];

// verbs_path is the file that the calls came from.
const char *verbs_path(void);

// verbs_register takes a number, as Go may not hold a GPU's address in a pointer.
struct ibv_mr *verbs_register(struct ibv_pd *pd, uint64_t address, size_t size, unsigned access);

// A verbs_transfer is a send under way.
typedef struct {
	verbs_queue *queue;
	verbs_send send;
	int tag;
} verbs_transfer;

// verbs_progress moves each transfer on, and returns how many are unfinished,
// which it gathers at the front. A negative *failed takes the tag of one that has.
size_t verbs_progress(verbs_transfer *transfers, size_t count, int *failed);

#endif
