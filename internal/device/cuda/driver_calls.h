// The driver calls that we use, as X(symbol, parameters, arguments). A test
// compares each signature, and each symbol's version, with the real cuda.h.
#ifndef EPBENCH_DRIVER_CALLS_H
#define EPBENCH_DRIVER_CALLS_H

#define DRIVER_CALLS(X) \
	X(cuInit, (unsigned flags), (flags)) \
	X(cuDriverGetVersion, (int *version), (version)) \
	X(cuGetErrorName, (CUresult code, const char **name), (code, name)) \
	X(cuGetErrorString, (CUresult code, const char **text), (code, text)) \
	X(cuDeviceGetCount, (int *count), (count)) \
	X(cuDeviceGet, (CUdevice *gpu, int ordinal), (gpu, ordinal)) \
	X(cuDeviceGetName, (char *name, int size, CUdevice gpu), (name, size, gpu)) \
	X(cuDeviceGetUuid, (CUuuid *uuid, CUdevice gpu), (uuid, gpu)) \
	X(cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice gpu), (uuid, gpu)) \
	X(cuDeviceGetPCIBusId, (char *id, int size, CUdevice gpu), (id, size, gpu)) \
	X(cuDeviceTotalMem_v2, (size_t *size, CUdevice gpu), (size, gpu)) \
	X(cuDeviceGetAttribute, (int *value, CUdevice_attribute which, CUdevice gpu), (value, which, gpu)) \
	X(cuDeviceCanAccessPeer, (int *can, CUdevice gpu, CUdevice peer), (can, gpu, peer)) \
	X(cuDevicePrimaryCtxSetFlags_v2, (CUdevice gpu, unsigned flags), (gpu, flags)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice gpu), (context, gpu)) \
	X(cuDevicePrimaryCtxRelease_v2, (CUdevice gpu), (gpu)) \
	X(cuCtxSetCurrent, (CUcontext context), (context)) \
	X(cuModuleLoadData, (CUmodule *module, const void *image), (module, image)) \
	X(cuModuleGetFunction, (CUfunction *kernel, CUmodule module, const char *name), (kernel, module, name)) \
	X(cuModuleUnload, (CUmodule module), (module)) \
	X(cuStreamCreate, (CUstream *stream, unsigned flags), (stream, flags)) \
	X(cuStreamSynchronize, (CUstream stream), (stream)) \
	X(cuStreamQuery, (CUstream stream), (stream)) \
	X(cuStreamDestroy_v2, (CUstream stream), (stream)) \
	X(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode)) \
	X(cuStreamEndCapture, (CUstream stream, CUgraph *graph), (stream, graph)) \
	X(cuGraphInstantiateWithFlags, (CUgraphExec *executable, CUgraph graph, unsigned long long flags), (executable, graph, flags)) \
	X(cuGraphLaunch, (CUgraphExec executable, CUstream stream), (executable, stream)) \
	X(cuGraphExecDestroy, (CUgraphExec executable), (executable)) \
	X(cuGraphDestroy, (CUgraph graph), (graph)) \
	X(cuEventCreate, (CUevent *event, unsigned flags), (event, flags)) \
	X(cuEventRecord, (CUevent event, CUstream stream), (event, stream)) \
	X(cuEventElapsedTime, (float *ms, CUevent start, CUevent end), (ms, start, end)) \
	X(cuEventDestroy_v2, (CUevent event), (event)) \
	X(cuMemGetInfo_v2, (size_t *available, size_t *total), (available, total)) \
	X(cuMemAlloc_v2, (CUdeviceptr *address, size_t size), (address, size)) \
	X(cuMemFree_v2, (CUdeviceptr address), (address)) \
	X(cuMemHostAlloc, (void **address, size_t size, unsigned flags), (address, size, flags)) \
	X(cuMemFreeHost, (void *address), (address)) \
	X(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream)) \
	X(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t size, CUstream stream), (to, value, size, stream)) \
	X(cuIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr address), (handle, address)) \
	X(cuIpcOpenMemHandle_v2, (CUdeviceptr *address, CUipcMemHandle handle, unsigned flags), (address, handle, flags)) \
	X(cuIpcCloseMemHandle, (CUdeviceptr address), (address)) \
	X(cuMemGetHandleForAddressRange, (void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags), \
	  (handle, address, size, type, flags)) \
	X(cuFlushGPUDirectRDMAWrites, (CUflushGPUDirectRDMAWritesTarget target, CUflushGPUDirectRDMAWritesScope scope), \
	  (target, scope)) \
	X(cuLaunchKernel, \
	  (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
	   unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra), \
	  (kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, parameters, extra))

#endif
