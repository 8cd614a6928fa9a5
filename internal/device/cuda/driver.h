// The driver, opened at run time. dl_cuInit calls cuInit, and so on; the prefix
// keeps our functions from standing in for the driver's in other libraries.
#ifndef EPBENCH_DRIVER_H
#define EPBENCH_DRIVER_H

#include "driver_calls.h"
#include "driver_types.h"

#define DECLARE(symbol, parameters, arguments) CUresult dl_##symbol parameters;
DRIVER_CALLS(DECLARE)
#undef DECLARE

// A driver_symbol says where the address of one call must be stored.
typedef struct {
	const char *name;
	void **address;
} driver_symbol;

#define COUNT(symbol, parameters, arguments) +1
enum { DRIVER_SYMBOLS = 0 DRIVER_CALLS(COUNT) };
#undef COUNT

extern driver_symbol cuda_driver_symbols[DRIVER_SYMBOLS];

#endif
