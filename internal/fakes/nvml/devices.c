// Starting NVML, and asking what the GPUs are.
#include "library.h"

#ifdef OLD_DRIVER
#define DRIVER "525.60.13"
#else
#define DRIVER "580.95.05"
#endif

static struct nvmlDevice_st devices[2 * FAKE_GPUS];  // each GPU, then each one's MIG slice
static _Atomic int users;

int index_of(nvmlDevice_t device) { return (int)(device.handle - devices) % FAKE_GPUS; }
static bool is_slice(nvmlDevice_t device) { return device.handle - devices >= FAKE_GPUS; }
static unsigned gpu_count(void) { return fake_fault("no-devices") ? 0 : FAKE_GPUS; }

static nvmlReturn_t check_started(void) { return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED; }

static nvmlReturn_t check_device(nvmlDevice_t device) {
	if (!users) return NVML_ERROR_UNINITIALIZED;
	if (device.handle < devices || device.handle >= devices + 2 * FAKE_GPUS) return NVML_ERROR_INVALID_ARGUMENT;
	if (fake_fault("gpu-lost")) return NVML_ERROR_GPU_IS_LOST;
	return fake_fault("nvml-unsupported") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t check_whole(nvmlDevice_t device) {
	nvmlReturn_t result = check_device(device);
	return !result && is_slice(device) ? NVML_ERROR_INVALID_ARGUMENT : result;
}

static nvmlReturn_t give_text(char *out, unsigned size, const char *text) {
	return (unsigned)snprintf(out, size, "%s", text) < size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlInit_v2(void) {
	if (fake_fault("init") || fake_fault("nvml-init")) return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
	users++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
	ENTER(check_started());
	users--;
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) {
	switch (result) {
	case NVML_SUCCESS: return "Success";
	case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
	case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
	case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
	case NVML_ERROR_NOT_FOUND: return "Not Found";
	case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
	case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
	default: return "Unknown Error";
	}
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
	ENTER(check_started());
	return give_text(version, size, DRIVER);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	ENTER(check_started());
	*count = gpu_count();
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	ENTER(check_started());
	if (index >= gpu_count()) return NVML_ERROR_INVALID_ARGUMENT;
	device->handle = &devices[FAKE_GPUS - 1 - index];
	return NVML_SUCCESS;
}

static fake_gpu describe(nvmlDevice_t device) {
	fake_gpu gpu = fake_gpu_at(index_of(device));
	if (is_slice(device)) {  // its UUID is as cuDeviceGetUuid_v2 gives it
		gpu.name = "Emulated GPU MIG 1g.10gb";
		memcpy(gpu.uuid_text, "MIG", 3);
		snprintf(gpu.uuid_text + sizeof gpu.uuid_text - 3, 3, "%02x", (unsigned char)(gpu.uuid[15] ^ 1));
	}
	return gpu;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
	ENTER(check_started());
	for (unsigned i = 0; i < gpu_count() * (fake_fault("mig") ? 2 : 1); i++) {
		if (strcmp(uuid, describe((nvmlDevice_t){&devices[i]}).uuid_text) != 0) continue;
		device->handle = &devices[i];
		return NVML_SUCCESS;
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
	ENTER(check_device(device));
	return give_text(uuid, size, describe(device).uuid_text);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
	ENTER(check_device(device));
	return give_text(name, size, describe(device).name);
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t device, char *version, unsigned size) {
	ENTER(check_whole(device));
	return give_text(version, size, fake_fault("old-vbios") ? "96.00.74.00.01" : "96.00.99.00.01");
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
	ENTER(check_whole(device));
	*pci = (nvmlPciInfo_t){.bus = describe(device).pci_bus};
	snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, NVML_DEVICE_PCI_BUS_ID_LEGACY_FMT, 0, pci->bus & 0xff, 0);
	snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, pci->bus, 0);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t which, unsigned *mhz) {
	ENTER(check_whole(device));
	if (which != NVML_CLOCK_SM && (which != NVML_CLOCK_MEM || fake_fault("integrated"))) return NVML_ERROR_NOT_SUPPORTED;
	*mhz = which == NVML_CLOCK_SM ? 1980 : 2619;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t which, unsigned *mhz) {
	ENTER(nvmlDeviceGetMaxClockInfo(device, which, mhz));
	*mhz -= 15 * (1 + index_of(device));
	return NVML_SUCCESS;
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t slice, nvmlDevice_t *whole) {
	ENTER(check_device(slice));
	whole->handle = &devices[index_of(slice)];
	return is_slice(slice) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
#endif
