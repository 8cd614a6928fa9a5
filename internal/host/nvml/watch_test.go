package nvml

import "testing"

// watchWith plants one set of faults before a watch starts, and another before it stops.
func watchWith(t *testing.T, l *Library, uuid, atStart, atEnd string) Health {
	t.Setenv("FAKE_GPU_FAULTS", atStart)
	w := l.Watch(uuid)
	t.Setenv("FAKE_GPU_FAULTS", atEnd)
	return w.Stop()
}

func TestWatch(t *testing.T) {
	if !inChild(t) {
		return
	}
	l, gpus := open(t)
	for _, c := range []struct {
		atStart, atEnd string
		want           []string
	}{
		{"", "", []string{`{"throttled":false,"throttled_seconds":{"hardware_thermal":0,"power_brake":0,"power_cap":0,"thermal":0},` +
			`"corrected_ecc_errors":0,"uncorrected_ecc_errors":0}`}},
		{"", "brief-throttle", []string{`"throttled":true,"throttle_reasons":["power_cap"]`, `"power_cap":0.25`}},
		{"brief-throttle", "", []string{`"throttled":false`}},
		{"power-cap", "", []string{`"throttled":false`, `"power_cap":0,`}},
		{"boosting", "boosting", []string{`"throttled":false`, `"power_cap":1e-9,`}},
		{"thermal", "thermal", []string{`["thermal"]`, `"thermal":0.25`}},
		{"", "hardware-thermal", []string{`["hardware_thermal"]`, `"hardware_thermal":0.25`}},
		{"", "power-brake", []string{`["power_brake"]`, `"power_brake":0.25`}},
		{"slowdown", "", []string{`["hardware_slowdown"]`}},
		{"", "slowdown", []string{`["hardware_slowdown"]`}},
		{"", "corrected-ecc", []string{`"corrected_ecc_errors":3,"uncorrected_ecc_errors":0`}},
		{"", "uncorrected-ecc", []string{`"corrected_ecc_errors":0,"uncorrected_ecc_errors":1`}},
		{"", "counter-reset", []string{`"corrected_ecc_errors":null`, "was reset"}},
		{"integrated", "integrated", []string{`"throttled":false`, `"corrected_ecc_errors":null`, `"corrected_ecc_errors":"Not Supported"`}},
		{"nvml-unsupported", "nvml-unsupported", []string{`{"throttled":null,"corrected_ecc_errors":null`, `"throttled_seconds.thermal":"Not Supported"`}},
		{"nvml-unsupported", "", []string{`{"throttled":null,"corrected_ecc_errors":null`}},
		{"", "gpu-lost", []string{`"throttled":null`, `"throttle_reasons":"GPU is lost"`, `"lost":true`}},
		{"thermal", "gpu-lost", []string{`"throttled":true`}},
	} {
		t.Run(c.atStart+" then "+c.atEnd, func(t *testing.T) {
			expectJSON(t, watchWith(t, l, gpus[1].UUID, c.atStart, c.atEnd), c.want...)
		})
	}
	expectJSON(t, l.Watch("GPU-absent").Stop(), `{"throttled":null,"corrected_ecc_errors":null`, "Not Found")
}

func TestWatchBlamesOnlyTheSickGPU(t *testing.T) {
	if !inChild(t, "FAKE_GPU_FAULTS=thermal", "FAKE_NVML_SICK_GPU=2") {
		return
	}
	l, gpus := open(t)
	for i, gpu := range gpus {
		if got := *l.Watch(gpu.UUID).Stop().Throttled; got != (i == 2) {
			t.Errorf("GPU %d: throttled is %v", i, got)
		}
	}
}

func TestWatchOnOldDriver(t *testing.T) {
	if !inChild(t, oldDriver(t)) {
		return
	}
	l, gpus := open(t)
	expectJSON(t, watchWith(t, l, gpus[0].UUID, "", "brief-throttle,power-brake"),
		`["power_cap","power_brake"],"throttled_seconds":{"power_cap":0.25,"thermal":0}`,
		`"throttled_seconds.power_brake":"needs driver 580 or later"`)
	expectJSON(t, watchWith(t, l, gpus[0].UUID, "", "thermal"), `{"power_cap":0,"thermal":0.25}`)
}
