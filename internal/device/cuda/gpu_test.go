package cuda

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestList(t *testing.T) {
	emulate(t, "All", func(t *testing.T) {
		gpus, err := List()
		must(t, err)
		if len(gpus) != 8 {
			t.Fatalf("listed %d GPUs", len(gpus))
		}
		gpu := gpus[4]
		if !regexp.MustCompile(`^GPU-f4[0-9a-f]{6}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(gpu.UUID) ||
			gpu.Ordinal != 4 || gpu.PCIAddress != "0000:9d:00.0" || gpu.Name != "Emulated GPU" || gpu.Memory != 80<<30 ||
			gpu.Capability != 90 || gpu.Integrated || !gpu.GPUDirectRDMA || !gpu.DMABuf {
			t.Errorf("got %+v", gpu)
		}
		if d := openGPU(t, gpu); d.GPU() != gpu || !Emulated() || d.Stream() == 0 {
			t.Errorf("opened %+v", d)
		}
		if _, err := Open("GPU-absent"); !errors.Is(err, ErrNoDevice) {
			t.Errorf("opening an absent GPU: %v", err)
		}
	})
	emulate(t, "Some", func(t *testing.T) {
		gpus, err := List()
		must(t, err)
		var addresses []string
		for _, gpu := range gpus {
			addresses = append(addresses, gpu.PCIAddress)
		}
		if want := []string{"0000:c3:00.0", "0000:52:00.0"}; !slices.Equal(addresses, want) {
			t.Errorf("got %v, want %v", addresses, want)
		}
	}, "CUDA_VISIBLE_DEVICES=5,GPU-f2,-1,0")
	emulate(t, "Unusual", func(t *testing.T) {
		if gpu := open(t).GPU(); !gpu.Integrated || gpu.GPUDirectRDMA || gpu.DMABuf || !strings.HasPrefix(gpu.UUID, "MIG-") {
			t.Errorf("got %+v", gpu)
		}
	}, "FAKE_GPU_FAULTS=integrated,no-gpudirect,mig")
}

func listFails(want error, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		_, err := List()
		for _, kind := range []error{ErrNoDriver, ErrNoDevice, ErrBadDriver} {
			if errors.Is(err, kind) != errors.Is(want, kind) {
				t.Fatalf("got the error %v, want %v", err, want)
			}
		}
		expectError(t, err, parts...)
	}
}

func TestListFails(t *testing.T) {
	emulate(t, "NoDevices", listFails(ErrNoDevice), "FAKE_GPU_FAULTS=no-devices,old-driver")
	emulate(t, "AllHidden", listFails(ErrNoDevice), "CUDA_VISIBLE_DEVICES=")
	emulate(t, "Init", listFails(ErrBadDriver, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "kernel module"), "FAKE_GPU_FAULTS=init")
	emulate(t, "Old", listFails(ErrBadDriver, "11.8", "12.2"), "FAKE_GPU_FAULTS=old-driver")

	const errorCalls = "int cuGetErrorName(void) { return 1; } int cuGetErrorString(void) { return 1; }"
	emulate(t, "Stub", listFails(ErrNoDriver, "stub"), libraryOf(t, errorCalls+"int cuInit(void) { return 34; }"))
	emulate(t, "MissingCalls", listFails(ErrBadDriver, "no symbol"), libraryOf(t, errorCalls+"int cuInit(void) { return 0; }"))
	emulate(t, "Unloadable", listFails(ErrBadDriver, "absent"), libraryOf(t, "extern int absent; int *p = &absent;"))

	t.Run("NoLibrary", func(t *testing.T) {
		if _, err := List(); err == nil || !strings.Contains(err.Error(), "No such file") {
			t.Skip("this machine has a driver")
		}
		listFails(ErrNoDriver, libraryName)(t)
	})
}

// libraryOf builds a driver from C, and returns the setting that selects it.
func libraryOf(t *testing.T, source string) string {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		return ""
	}
	folder := t.TempDir()
	compiler := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), "-shared", "-fPIC", "-xc", "-o", filepath.Join(folder, libraryName), "-")
	compiler.Stdin = strings.NewReader(source)
	must(t, compiler.Run())
	return "LD_LIBRARY_PATH=" + folder
}

func TestSysfsAddress(t *testing.T) {
	for busID, want := range map[string]string{"00000000:3B:00.0": "0000:3b:00.0", "000F:01:00.0": "000f:01:00.0", "": ""} {
		if got, err := sysfsAddress(busID); got != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v", busID, got, err)
		}
	}
}
