// Compiles only if capi.h agrees with NIXL's own header.
#include "capi.h"
#include "wrapper.h"

#define CONSTANT(name) _Static_assert((int)CAPI_##name == (int)NIXL_CAPI_##name, #name);
CONSTANT(SUCCESS)
CONSTANT(IN_PROG)
CONSTANT(ERROR_INVALID_PARAM)
CONSTANT(ERROR_BACKEND)
CONSTANT(ERROR_NOT_FOUND)
CONSTANT(MEM_DRAM)
CONSTANT(MEM_VRAM)
CONSTANT(XFER_OP_WRITE)
CONSTANT(THREAD_SYNC_NONE)
CONSTANT(THREAD_SYNC_STRICT)

#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
#define FIELD(name) \
	_Static_assert(offsetof(capi_config, name) == offsetof(nixl_capi_agent_config_t, name) && \
	               SAME_TYPE((capi_config){0}.name, (nixl_capi_agent_config_t){0}.name), #name);
FIELD(enable_prog_thread)
FIELD(enable_listen_thread)
FIELD(listen_port)
FIELD(thread_sync)
FIELD(num_workers)
FIELD(pthr_delay_us)
FIELD(lthr_delay_us)
FIELD(capture_telemetry)
_Static_assert(sizeof(capi_config) == sizeof(nixl_capi_agent_config_t), "size of the configuration");

#define capi_config nixl_capi_agent_config_t
#define CALL(name, ...) _Static_assert(SAME_TYPE(nixl_capi_##name, int(__VA_ARGS__)), #name);
CAPI_CALLS(CALL)
