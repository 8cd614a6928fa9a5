// NCCL, opened at run time. dl_ncclSend calls ncclSend, and so on.
#ifndef EPBENCH_NCCL_BINDING_H
#define EPBENCH_NCCL_BINDING_H

#include <stdbool.h>
#include <stdint.h>

#include "calls.h"
#include "types.h"

#define DECLARE(result, symbol, parameters, arguments) result dl_##symbol parameters;
NCCL_CALLS(DECLARE)
#undef DECLARE

// An nccl_symbol says where the address of one call must be stored.
typedef struct {
	const char *name;
	void **address;
} nccl_symbol;

#define COUNT(result, symbol, parameters, arguments) +1
enum { NCCL_SYMBOLS = 0 NCCL_CALLS(COUNT) };
#undef COUNT

extern nccl_symbol nccl_symbols[NCCL_SYMBOLS];

// nccl_path is the file that the calls came from.
const char *nccl_path(void);

// An nccl_message is one send or receive of device memory.
typedef struct {
	uint64_t address, size;
	int peer;
	bool sending;
} nccl_message;

// nccl_post puts messages on a stream as one group.
ncclResult_t nccl_post(ncclComm_t comm, uintptr_t stream, const nccl_message *messages, size_t count);

// nccl_health is the communicator's asynchronous error, if it has one.
ncclResult_t nccl_health(ncclComm_t comm);

#endif
