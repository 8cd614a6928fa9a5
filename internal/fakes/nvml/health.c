// Throttling, ECC errors and NVLink.
#include "library.h"

// Counters start with a past, which must not be blamed on a run.
enum { PAST = 1000, THROTTLED_NS = 250000000 };

static bool suffers(nvmlDevice_t device, const char *fault) {
	uint64_t index = index_of(device);
	return fake_fault(fault) && fake_setting("FAKE_NVML_SICK_GPU", index) == index;
}

static unsigned long long count(nvmlDevice_t device, int counter, const char *fault, unsigned long long step) {
	if (suffers(device, "counter-reset")) return 0;
	if (suffers(device, fault) || (counter == POWER_CAP && suffers(device, "brief-throttle"))) device.handle->counters[counter] += step;
	if (counter == POWER_CAP && suffers(device, "boosting")) device.handle->counters[counter] += 1;
	if (counter == POWER_CAP && suffers(device, "throttled-start") && device.handle->counters[counter] < 2 * step)
		device.handle->counters[counter] += step;
	return PAST + device.handle->counters[counter];
}

static unsigned long long throttled_time(nvmlDevice_t device, int counter) {
	static const char *const faults[] = {"power-cap", "thermal", "hardware-thermal", "power-brake"};
	return count(device, counter, faults[counter], THROTTLED_NS);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t since, unsigned long long *errors) {
	ENTER(check_whole(device));
	if (fake_fault("integrated") || since != NVML_VOLATILE_ECC) return NVML_ERROR_NOT_SUPPORTED;
	*errors = kind == NVML_MEMORY_ERROR_TYPE_CORRECTED ? count(device, CORRECTED, "corrected-ecc", 3) : count(device, UNCORRECTED, "uncorrected-ecc", 1);
	return NVML_SUCCESS;
}

static nvmlReturn_t current_reasons(nvmlDevice_t device, unsigned long long *reasons) {
	ENTER(check_whole(device));
	*reasons = nvmlClocksEventReasonGpuIdle | nvmlClocksEventReasonApplicationsClocksSetting;  // both harmless
	if (suffers(device, "power-cap")) *reasons |= nvmlClocksEventReasonSwPowerCap;
	if (suffers(device, "thermal")) *reasons |= nvmlClocksEventReasonSwThermalSlowdown;
	if (suffers(device, "hardware-thermal")) *reasons |= nvmlClocksThrottleReasonHwThermalSlowdown;
	if (suffers(device, "power-brake")) *reasons |= nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
	if (suffers(device, "slowdown")) *reasons |= nvmlClocksThrottleReasonHwSlowdown;
	return NVML_SUCCESS;
}

// As on an HGX board, a GPU outside any domain of several nodes has a cluster UUID of zero.
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
	ENTER(check_whole(device));
	*info = (nvmlGpuFabricInfo_t){.state = NVML_GPU_FABRIC_STATE_COMPLETED, .cliqueId = fake_setting("FAKE_NVLINK_CLIQUE", 0)};
	if (info->cliqueId != 0) memset(info->clusterUuid, 0xab, sizeof info->clusterUuid);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state) {
	ENTER(check_whole(device));
	if (link >= fake_setting("FAKE_NVLINKS", 0)) return NVML_ERROR_NOT_SUPPORTED;
	*state = link == 1 && suffers(device, "nvlink-down") ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return NVML_SUCCESS;
}

#ifdef OLD_DRIVER

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
	return current_reasons(device, reasons);
}

nvmlReturn_t nvmlDeviceGetViolationStatus(nvmlDevice_t device, nvmlPerfPolicyType_t policy, nvmlViolationTime_t *time) {
	ENTER(check_whole(device));
	if (policy != NVML_PERF_POLICY_POWER && policy != NVML_PERF_POLICY_THERMAL) return NVML_ERROR_NOT_SUPPORTED;
	*time = (nvmlViolationTime_t){.violationTime = throttled_time(device, policy == NVML_PERF_POLICY_POWER ? POWER_CAP : THERMAL)};
	return NVML_SUCCESS;
}

#else  // without the two above, which NVIDIA has deprecated

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons) {
	return current_reasons(device, reasons);
}

static void answer_nvlink_field(nvmlFieldValue_t *value) {
	unsigned speed = fake_fault("common-nvlink-speed") ? NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON : NVML_FI_DEV_NVLINK_GET_SPEED;
	if (value->fieldId != speed && value->fieldId != NVML_FI_DEV_NVLINK_LINK_COUNT) return;
	value->value.ullVal = ~0ull;  // The rest of the union is unspecified.
	value->value.uiVal = value->fieldId == speed ? 25000 : fake_setting("FAKE_NVLINKS", 0);
	value->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
	value->nvmlReturn = NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int size, nvmlFieldValue_t *values) {
	static const unsigned fields[] = {
		NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP,
		NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
		NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
		NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN,
	};
	nvmlReturn_t result = check_whole(device);
	ENTER(result == NVML_ERROR_NOT_SUPPORTED ? NVML_SUCCESS : result);  // each value says that for itself
	for (nvmlFieldValue_t *value = values; value < values + size; value++) {
		value->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
		value->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
		if (!result) answer_nvlink_field(value);
		for (int counter = POWER_CAP; counter <= POWER_BRAKE && !result; counter++) {
			if (value->fieldId != fields[counter]) continue;
			value->value.ullVal = throttled_time(device, counter);
			value->nvmlReturn = NVML_SUCCESS;
		}
	}
	return NVML_SUCCESS;
}

#endif
