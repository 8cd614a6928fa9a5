#include "driver.h"

#define DEFINE(symbol, parameters, arguments) \
	static void *symbol##_address; \
	CUresult dl_##symbol parameters { return ((CUresult(*) parameters)symbol##_address)arguments; }
DRIVER_CALLS(DEFINE)

#define LIST(symbol, parameters, arguments) {#symbol, &symbol##_address},
driver_symbol cuda_driver_symbols[DRIVER_SYMBOLS] = {DRIVER_CALLS(LIST)};
