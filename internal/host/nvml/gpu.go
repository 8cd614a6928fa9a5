package nvml

import (
	"fmt"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
)

// GPU describes a GPU or a MIG slice. A field that is empty or nil is listed in
// Unsupported under its JSON name.
type GPU struct {
	Model      string `json:"model,omitempty"`
	UUID       string `json:"uuid"`
	PCIAddress string `json:"pci_address,omitempty"` // as sysfs spells it

	SMClockMHz        *int `json:"sm_clock_mhz"`
	MaxSMClockMHz     *int `json:"max_sm_clock_mhz"`
	MemoryClockMHz    *int `json:"memory_clock_mhz"`
	MaxMemoryClockMHz *int `json:"max_memory_clock_mhz"`

	Unsupported Unsupported `json:"unsupported,omitempty"`
}

// Inspect describes the GPU with this UUID. It fails only if NVML cannot find it.
func (l *Library) Inspect(uuid string) (GPU, error) {
	device, whole, err := l.find(uuid)
	if err != nil {
		return GPU{}, err
	}
	gpu := GPU{UUID: uuid, Unsupported: Unsupported{}}
	if model, err := call(l, "nvmlDeviceGetName", device.GetName); gpu.Unsupported.answered("model", err) {
		gpu.Model = model
	}
	if pci, err := call(l, "nvmlDeviceGetPciInfo_v3", whole.GetPciInfo); gpu.Unsupported.answered("pci_address", err) {
		gpu.PCIAddress = fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
	}

	clock := func(name, symbol string, get func(gonvml.ClockType) (uint32, gonvml.Return), which gonvml.ClockType) *int {
		mhz, err := call(l, symbol, func() (uint32, gonvml.Return) { return get(which) })
		if !gpu.Unsupported.answered(name, err) {
			return nil
		}
		return new(int(mhz))
	}
	gpu.SMClockMHz = clock("sm_clock_mhz", "nvmlDeviceGetClockInfo", whole.GetClockInfo, gonvml.CLOCK_SM)
	gpu.MaxSMClockMHz = clock("max_sm_clock_mhz", "nvmlDeviceGetMaxClockInfo", whole.GetMaxClockInfo, gonvml.CLOCK_SM)
	gpu.MemoryClockMHz = clock("memory_clock_mhz", "nvmlDeviceGetClockInfo", whole.GetClockInfo, gonvml.CLOCK_MEM)
	gpu.MaxMemoryClockMHz = clock("max_memory_clock_mhz", "nvmlDeviceGetMaxClockInfo", whole.GetMaxClockInfo, gonvml.CLOCK_MEM)
	return gpu, nil
}

// Firmware returns the version of a GPU's VBIOS, or "" if unknown.
func (l *Library) Firmware(uuid string) string {
	_, whole, err := l.find(uuid)
	if err != nil {
		return ""
	}
	version, _ := call(l, "nvmlDeviceGetVbiosVersion", whole.GetVbiosVersion)
	return version
}

// NVLinkDomain names the set of GPUs, on any nodes, that NVLink joins to this one. It is
// "" if that is unknown, or if NVLink ends at the node, where the cluster's UUID is zero.
func (l *Library) NVLinkDomain(uuid string) string {
	_, whole, err := l.find(uuid)
	if err != nil {
		return ""
	}
	fabric, err := call(l, "nvmlDeviceGetGpuFabricInfo", whole.GetGpuFabricInfo)
	joined := fabric.State == gonvml.GPU_FABRIC_STATE_COMPLETED && gonvml.Return(fabric.Status) == gonvml.SUCCESS
	if err != nil || !joined || fabric.ClusterUuid == [16]uint8{} {
		return ""
	}
	return fmt.Sprintf("%x.%d", fabric.ClusterUuid, fabric.CliqueId)
}

// NVLinkRate is the rate of a GPU's active links together, in GB/s in one direction.
// It is 0 if there are none, or if the rate of any is unknown.
func (l *Library) NVLinkRate(uuid string) float64 {
	_, whole, err := l.find(uuid)
	if err != nil {
		return 0
	}
	links, _ := l.field(whole, gonvml.FI_DEV_NVLINK_LINK_COUNT, 0) // A GPU that cannot tell has none.
	var mbPerSecond uint64
	for link := range uint32(links) {
		state, err := call(l, "nvmlDeviceGetNvLinkState", func() (gonvml.EnableState, gonvml.Return) { return whole.GetNvLinkState(int(link)) })
		if err != nil || state != gonvml.FEATURE_ENABLED {
			continue
		}
		speed, err := l.field(whole, gonvml.FI_DEV_NVLINK_GET_SPEED, link)
		if err != nil { // Older GPUs have only one figure, for all of their links.
			speed, err = l.field(whole, gonvml.FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0)
		}
		if err != nil {
			return 0
		}
		mbPerSecond += speed
	}
	return float64(mbPerSecond) / 1000
}
