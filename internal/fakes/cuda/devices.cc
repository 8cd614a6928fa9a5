// Starting the driver, and asking about GPUs.
#include <algorithm>
#include <sstream>
#include <string>

#include "driver.h"

const int epbench_fake_cuda = 1;

namespace fake {

bool initialised;
std::vector<int> visible_gpus;

CUresult check_device(CUdevice device) {
	if (!initialised) return CUDA_ERROR_NOT_INITIALIZED;
	return device >= 0 && size_t(device) < visible_gpus.size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int capability() { return int(fake_setting("FAKE_GPU_CAPABILITY", 90)); }

// gpu_named takes an index, or enough of a UUID to tell one GPU, or gives -1.
static int gpu_named(const std::string &name) {
	int found = -1;
	for (int gpu = 0; gpu < FAKE_GPUS; gpu++) {
		bool by_uuid = name.size() > 4 && std::string(fake_gpu_at(gpu).uuid_text).rfind(name, 0) == 0;
		if (!by_uuid && name != std::to_string(gpu)) continue;
		if (found >= 0) return -1;
		found = gpu;
	}
	return found;
}

// As in the real driver, the list ends at its first bad entry, and a repeated
// one is an error.
static CUresult find_visible_gpus() {
	const char *setting = getenv("CUDA_VISIBLE_DEVICES");
	std::istringstream names(setting ? setting : "0,1,2,3,4,5,6,7");
	visible_gpus.clear();
	for (std::string name; std::getline(names, name, ',');) {
		int gpu = gpu_named(name);
		if (gpu < 0) break;
		if (std::count(visible_gpus.begin(), visible_gpus.end(), gpu)) return CUDA_ERROR_INVALID_DEVICE;
		visible_gpus.push_back(gpu);
	}
	return visible_gpus.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

}  // namespace fake

using namespace fake;

CUresult cuInit(unsigned flags) {
	ENTER(flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
	if (initialised) return CUDA_SUCCESS;
	if (fake_fault("init")) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
	if (fake_fault("no-devices")) return CUDA_ERROR_NO_DEVICE;
	CUresult result = find_visible_gpus();
	initialised = result == CUDA_SUCCESS;
	return result;
}

CUresult cuDriverGetVersion(int *version) {
	*version = fake_fault("old-driver") ? 11080 : CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
	ENTER(check_device(0));
	*count = int(visible_gpus.size());
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	ENTER(check_device(ordinal));
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	ENTER(check_device(device));
	snprintf(name, size, "%s", fake_gpu_at(visible_gpus[device]).name);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
	ENTER(check_device(device));
	memcpy(uuid->bytes, fake_gpu_at(visible_gpus[device]).uuid, sizeof uuid->bytes);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
	ENTER(cuDeviceGetUuid(uuid, device));
	if (fake_fault("mig")) uuid->bytes[15] ^= 1;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
	ENTER(check_device(device));
	snprintf(id, size, "0000:%02X:00.0", fake_gpu_at(visible_gpus[device]).pci_bus);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice device) {
	ENTER(check_device(device));
	*size = fake_gpu_at(visible_gpus[device]).memory;
	return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
	ENTER(check_device(device) ? check_device(device) : check_device(peer));
	*can = device != peer && !fake_fault("no-peer-access");
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
	ENTER(check_device(device));
	switch (which) {
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
		*value = capability() / 10;
		break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
		*value = capability() % 10;
		break;
	case CU_DEVICE_ATTRIBUTE_INTEGRATED:
		*value = fake_fault("integrated");
		break;
	case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
	case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
		*value = 0;
		break;
	case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
		*value = int(fake_gpu_at(visible_gpus[device]).pci_bus);
		break;
	case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
		*value = 1 << 20;
		break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
		*value = !fake_fault("no-gpudirect");
		break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
		*value = fake_fault("no-gpudirect") ? 0 : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
		break;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
		*value = fake_fault("unordered-rdma") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
		break;
	default:
		return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget, CUflushGPUDirectRDMAWritesScope) {
	ENTER(check_context());
	count("flush");
	return fake_fault("no-gpudirect") || fake_fault("failing-flush") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}
