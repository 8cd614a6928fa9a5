// Primary contexts, and the names of errors.
#include <cstdarg>
#include <utility>

#include "driver.h"

namespace fake {

std::recursive_mutex driver_lock;

static CUctx_st contexts[FAKE_GPUS];
static thread_local CUcontext current_context;
static thread_local std::vector<CUcontext> covered_contexts;  // by a push

CUcontext current() { return current_context; }

CUresult check_context() {
	if (!initialised) return CUDA_ERROR_NOT_INITIALIZED;
	if (!current()) return CUDA_ERROR_INVALID_CONTEXT;
	if (current()->retained == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	return current()->failure;
}

CUresult complain(CUresult code, const char *format, ...) {
	char text[512];
	va_list values;
	va_start(values, format);
	vsnprintf(text, sizeof text, format, values);
	va_end(values);
	fprintf(stderr, "fake CUDA: %s\n", text);
	return code;
}

struct error {
	CUresult code;
	const char *name, *text;
};

#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
static const error errors[] = {
	{CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
	ERROR(INVALID_VALUE, "invalid argument"),
	ERROR(OUT_OF_MEMORY, "out of memory"),
	ERROR(NOT_INITIALIZED, "initialization error"),
	ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
	ERROR(INVALID_DEVICE, "invalid device ordinal"),
	ERROR(INVALID_CONTEXT, "invalid device context"),
	ERROR(PEER_ACCESS_UNSUPPORTED, "peer access is not supported between these two devices"),
	ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
	ERROR(JIT_COMPILER_NOT_FOUND, "PTX JIT compiler library not found"),
	ERROR(INVALID_HANDLE, "invalid resource handle"),
	ERROR(NOT_FOUND, "named symbol not found"),
	ERROR(NOT_READY, "device not ready"),
	ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
	ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
	ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
	ERROR(MISALIGNED_ADDRESS, "misaligned address"),
	ERROR(LAUNCH_FAILED, "unspecified launch failure"),
	ERROR(NOT_SUPPORTED, "operation not supported"),
	ERROR(SYSTEM_DRIVER_MISMATCH, "system has unsupported display driver / cuda driver combination"),
};

static CUresult describe(CUresult code, const char *error::*field, const char **out) {
	*out = nullptr;
	for (const error &e : errors)
		if (e.code == code) *out = e.*field;
	return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace fake

using namespace fake;

CUresult cuGetErrorName(CUresult code, const char **name) { return describe(code, &error::name, name); }

CUresult cuGetErrorString(CUresult code, const char **text) { return describe(code, &error::text, text); }

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
	ENTER(check_device(device));
	return flags & ~CU_CTX_FLAGS_MASK ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	ENTER(check_device(device));
	*context = &contexts[device];
	(*context)->gpu = visible_gpus[device];
	(*context)->retained++;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
	ENTER(check_device(device));
	CUctx_st &context = contexts[device];
	if (context.retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
	if (--context.retained == 0) {
		report_calls();
		for (CUstream stream : context.streams) delete stream;
		context.streams.clear();
		context.failure = CUDA_SUCCESS;
	}
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
	ENTER(check_device(0));
	current_context = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
	ENTER(check_device(0));
	*context = current();
	return CUDA_SUCCESS;
}

// UCX makes the next five calls whenever it finds a driver, even for host memory.

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
	ENTER(check_device(device));
	*flags = 0;
	*active = contexts[device].retained > 0;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
	ENTER(check_context());
	*device = CUdevice(current() - contexts);
	return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
	ENTER(context ? check_device(0) : check_context());
	*id = 1 + ((context ? context : current()) - contexts);
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
	ENTER(context ? check_device(0) : CUDA_ERROR_INVALID_CONTEXT);
	covered_contexts.push_back(std::exchange(current_context, context));
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
	ENTER(current() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT);
	if (context) *context = current();
	current_context = covered_contexts.empty() ? nullptr : covered_contexts.back();
	if (!covered_contexts.empty()) covered_contexts.pop_back();
	return CUDA_SUCCESS;
}

int fake_cuda_current_gpu(void) { return current() && current()->retained ? current()->gpu : -1; }
