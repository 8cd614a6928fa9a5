package nvml

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A cause is a reason for throttling that harms a measurement. Being idle, an operator's clock settings
// and the ordinary limits of boosting are not among them.
type cause struct {
	name   string
	bit    uint64                 // among the current reasons
	field  uint32                 // that counts its nanoseconds; 0 if none does
	policy *gonvml.PerfPolicyType // that counts them on older drivers
}

var causes = []cause{
	{"power_cap", gonvml.ClocksEventReasonSwPowerCap, gonvml.FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP, new(gonvml.PERF_POLICY_POWER)},
	{"thermal", gonvml.ClocksEventReasonSwThermalSlowdown, gonvml.FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN, new(gonvml.PERF_POLICY_THERMAL)},
	{"hardware_thermal", gonvml.ClocksThrottleReasonHwThermalSlowdown, gonvml.FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN, nil},
	{"power_brake", gonvml.ClocksThrottleReasonHwPowerBrakeSlowdown, gonvml.FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN, nil},
	{"hardware_slowdown", gonvml.ClocksThrottleReasonHwSlowdown, 0, nil},
}

// CUDA 13 renumbered the fields. To an earlier driver they mean other things.
const firstDriverWithFields = 580

// throttledTime returns how many nanoseconds a cause has held the clocks down.
func (l *Library) throttledTime(gpu gonvml.Device, c cause) (uint64, error) {
	major, _, _ := strings.Cut(l.driver, ".")
	if release, _ := strconv.Atoi(major); release >= firstDriverWithFields {
		return l.field(gpu, c.field, 0)
	}
	if c.policy == nil {
		return 0, fmt.Errorf("needs driver %d or later", firstDriverWithFields)
	}
	status, err := call(l, "nvmlDeviceGetViolationStatus", func() (gonvml.ViolationTime, gonvml.Return) {
		return gpu.GetViolationStatus(*c.policy)
	})
	return status.ViolationTime, err
}

// field reads a whole number. The scope is a link's number, for the fields that each link has.
func (l *Library) field(gpu gonvml.Device, id, scope uint32) (uint64, error) {
	value, err := call(l, "nvmlDeviceGetFieldValues", func() (gonvml.FieldValue, gonvml.Return) {
		values := []gonvml.FieldValue{{FieldId: id, ScopeId: scope}}
		if result := gpu.GetFieldValues(values); result != gonvml.SUCCESS {
			return values[0], result
		}
		return values[0], gonvml.Return(values[0].NvmlReturn)
	})
	if err != nil {
		return 0, err
	}
	switch gonvml.ValueType(value.ValueType) {
	case gonvml.VALUE_TYPE_UNSIGNED_LONG_LONG, gonvml.VALUE_TYPE_UNSIGNED_LONG, gonvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return binary.NativeEndian.Uint64(value.Value[:]), nil
	case gonvml.VALUE_TYPE_UNSIGNED_INT:
		return uint64(binary.NativeEndian.Uint32(value.Value[:])), nil
	default:
		return 0, fmt.Errorf("field %d is not a counter", id)
	}
}

// reasons returns the bits that say why the clocks are lowered now.
func (l *Library) reasons(gpu gonvml.Device) (uint64, error) {
	const newName = "nvmlDeviceGetCurrentClocksEventReasons" // since driver 535
	if l.api.Extensions().LookupSymbol(newName) == nil {
		return call(l, newName, gpu.GetCurrentClocksEventReasons)
	}
	return call(l, "nvmlDeviceGetCurrentClocksThrottleReasons", gpu.GetCurrentClocksThrottleReasons)
}

func (l *Library) eccErrors(gpu gonvml.Device, kind gonvml.MemoryErrorType) (uint64, error) {
	return call(l, "nvmlDeviceGetTotalEccErrors", func() (uint64, gonvml.Return) {
		return gpu.GetTotalEccErrors(kind, gonvml.VOLATILE_ECC)
	})
}
