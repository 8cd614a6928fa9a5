package nvml

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"epbench/internal/testenv"
)

func TestInspectMatchesCUDAByUUID(t *testing.T) {
	if !inChild(t, "CUDA_VISIBLE_DEVICES=5,0,7") {
		return
	}
	l, gpus := open(t)
	if l.Driver() != "580.95.05" {
		t.Errorf("the driver is %q", l.Driver())
	}
	for i, index := range []int{5, 0, 7} {
		gpu, err := l.Inspect(gpus[i].UUID)
		must(t, err)
		expectJSON(t, gpu, fmt.Sprintf(
			`{"model":%q,"uuid":%q,"pci_address":%q,"sm_clock_mhz":%d,"max_sm_clock_mhz":1980,"memory_clock_mhz":%d,"max_memory_clock_mhz":2619}`,
			gpus[i].Name, gpus[i].UUID, gpus[i].PCIAddress, 1965-15*index, 2604-15*index))
	}
	_, err := l.Inspect("GPU-absent")
	expectError(t, err, `find "GPU-absent" in NVML: Not Found`)
}

func TestMIGSliceUsesItsWholeGPU(t *testing.T) {
	if !inChild(t, "FAKE_GPU_FAULTS=mig,corrected-ecc") {
		return
	}
	l, gpus := open(t)
	gpu, err := l.Inspect(gpus[2].UUID)
	must(t, err)
	expectJSON(t, gpu, "MIG 1g.10gb", `"uuid":"MIG-`, gpus[2].PCIAddress, `"max_memory_clock_mhz":2619}`)
	expectJSON(t, l.Watch(gpu.UUID).Stop(), `"corrected_ecc_errors":3`)
}

func TestMIGSliceOnOldDriver(t *testing.T) {
	if !inChild(t, "FAKE_GPU_FAULTS=mig", oldDriver(t)) {
		return
	}
	l, gpus := open(t)
	gpu, err := l.Inspect(gpus[2].UUID)
	must(t, err)
	expectJSON(t, gpu, "MIG 1g.10gb", `"sm_clock_mhz":null`)
}

func TestInspectStatesWhatIsUnsupported(t *testing.T) {
	if !inChild(t, "FAKE_GPU_FAULTS=integrated") {
		return
	}
	l, gpus := open(t)
	gpu, err := l.Inspect(gpus[0].UUID)
	must(t, err)
	expectJSON(t, gpu, `"max_sm_clock_mhz":1980,"memory_clock_mhz":null`,
		`"unsupported":{"max_memory_clock_mhz":"Not Supported","memory_clock_mhz":"Not Supported"}`)

	t.Setenv("FAKE_GPU_FAULTS", "nvml-unsupported")
	gpu, err = l.Inspect(gpus[0].UUID)
	must(t, err)
	expectJSON(t, gpu, `{"uuid"`, `"model":"Not Supported"`, `"pci_address":"Not Supported"`)
}

func TestOpenFailsAndRecovers(t *testing.T) {
	if !inChild(t, "FAKE_GPU_FAULTS=nvml-init") {
		return
	}
	_, err := Open()
	expectError(t, err, "version mismatch; check that nvidia-smi works")

	t.Setenv("FAKE_GPU_FAULTS", "")
	for range 2 {
		l, gpus := open(t)
		_, err = l.Inspect(gpus[0].UUID)
		must(t, err)
		must(t, l.Close())
		_, err = l.Inspect(gpus[0].UUID)
		expectError(t, err, "NVML is closed")
	}
}

func TestOpenWithUnloadableLibrary(t *testing.T) {
	folder := t.TempDir() // an empty file hides any real NVML
	must(t, os.WriteFile(filepath.Join(folder, libraryName), nil, 0o644))
	if inChild(t, "LD_LIBRARY_PATH="+folder) {
		_, err := Open()
		expectError(t, err, "install the NVIDIA driver")
	}
}

func TestOpenWithForeignLibrary(t *testing.T) {
	folder := t.TempDir()
	build := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), "-shared", "-o", filepath.Join(folder, libraryName), "-x", "c", os.DevNull)
	must(t, build.Run())
	if inChild(t, "LD_LIBRARY_PATH="+folder) {
		_, err := Open()
		expectError(t, err, "no symbol nvmlInit_v2")
	}
}

func TestNVLinkRate(t *testing.T) {
	if !inChild(t, "FAKE_NVLINKS=18") {
		return
	}
	l, gpus := open(t)
	for fault, want := range map[string]float64{"": 450, "common-nvlink-speed": 450, "nvlink-down": 425, "nvml-unsupported": 0} {
		t.Setenv("FAKE_GPU_FAULTS", fault)
		if got := l.NVLinkRate(gpus[0].UUID); got != want {
			t.Errorf("with the fault %q the rate is %g GB/s, want %g", fault, got, want)
		}
	}
}
