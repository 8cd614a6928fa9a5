package tcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestManual(t *testing.T) {
	t.Setenv(tokenVariable, "secret")
	for _, c := range []struct{ address, port, want string }{
		{"n1", "", "n1:29540"},
		{"n1", "5", "n1:5"},
		{"N-1.example:6", "5", "N-1.example:6"},
		{"192.0.2.1", "65535", "192.0.2.1:65535"},
		{"::1", "5", "[::1]:5"},
		{"[::1]", "5", "[::1]:5"},
		{"[fe80::1%eth0]:6", "", "[fe80::1%eth0]:6"},
	} {
		m, err := Manual(1, 2, c.address, c.port)
		if err != nil || m.first() != c.want || m.Token != "secret" || m.Task != 1 || m.Tasks != 2 {
			t.Errorf("%v: got %+v, %v", c, m, err)
		}
	}
}

func TestManualNamesTheBadValue(t *testing.T) {
	for _, c := range []struct {
		task, tasks         int
		address, port, want string
	}{
		{0, 0, "n1", "", "--world-size is 0"},
		{2, 2, "n1", "", "--rank is 2"},
		{-1, 2, "n1", "", "--rank is -1"},
		{0, 2, "", "", "--master-addr is missing"},
		{0, 2, "tcp://n1", "", "--master-addr"},
		{0, 2, "n1:", "", "--master-addr is"},
		{0, 2, ":5", "", "--master-addr is"},
		{0, 2, "[::1", "", "--master-addr is"},
		{0, 2, "n1,n2", "", "--master-addr is"},
		{0, 2, "n1:65536", "", "the port in --master-addr"},
		{0, 2, "n1", "0", "MASTER_PORT"},
		{0, 2, "n1", "http", "MASTER_PORT"},
	} {
		_, err := Manual(c.task, c.tasks, c.address, c.port)
		wantError(t, err, c.want)
	}
}

func TestListensOnLoopbackOnlyWhenToldTo(t *testing.T) {
	for host, want := range map[string]string{
		"localhost": loopback, "127.0.1.1": "127.0.1.1", "::1": "::1", "n1": "", "192.0.2.1": "",
	} {
		if got := listenHost(host); got != want {
			t.Errorf("%s: listens on %q, want %q", host, got, want)
		}
	}
}

// fromEnvironment is task 1 of 4 in a Slurm step, but for the settings.
func fromEnvironment(t *testing.T, settings string) (Rendezvous, error) {
	const step = `SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NODELIST=n[09-11]
		SLURM_STEP_TASKS_PER_NODE=2,1(x2) SLURM_DISTRIBUTION= SLURM_NODEID=0 SLURM_GTIDS= OMPI_COMM_WORLD_RANK=
		MASTER_ADDR=elsewhere MASTER_PORT=5 EPBENCH_TOKEN=secret `
	for setting := range strings.FieldsSeq(step + settings) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return FromLauncher(1, 4)
}

func TestFromLauncher(t *testing.T) {
	for settings, want := range map[string]string{
		"SLURM_GTIDS=0,1": "n09 [] [n09 n09 n10 n11]",
		"SLURM_GTIDS=0,3": "n09 [] []",
		"SLURM_GTIDS=0,3 SLURM_DISTRIBUTION=cyclic:block":             "n09 [] [n09 n10 n11 n09]",
		"SLURM_DISTRIBUTION=plane":                                    "n09 [] []",
		"SLURM_STEP_TASKS_PER_NODE=2(x3)":                             "n09 [] []",
		"SLURM_DISTRIBUTION=arbitrary SLURM_GTIDS=1":                  "n09 [n10 n11] []",
		"SLURM_DISTRIBUTION=arbitrary SLURM_GTIDS=0,1 SLURM_NODEID=2": "n11 [] []",
		"SLURM_STEP_NODELIST=n1 SLURM_STEP_TASKS_PER_NODE=4":          "127.0.0.1 [] [n1 n1 n1 n1]",
	} {
		m, err := fromEnvironment(t, settings)
		if got := fmt.Sprint(m.Host, " ", m.otherHosts, m.Names); err != nil || got != want || m.Token != "secret" {
			t.Errorf("%s: got %s, %v; want %s", settings, got, err, want)
		}
	}
	for _, settings := range []string{
		"SLURM_STEP_NODELIST=", "SLURM_STEP_NODELIST=n[1-", "SLURM_JOB_ID=",
		"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=9",
	} {
		_, err := fromEnvironment(t, settings)
		wantError(t, err, "--master-addr")
	}
}

func TestFromTorchrun(t *testing.T) {
	const torchrun = "TORCHELASTIC_RUN_ID=none RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 "
	first := must(fromEnvironment(t, torchrun))
	if first.Host != "elsewhere" || slices.Contains(first.Ports, 5) {
		t.Errorf("got %+v, want MASTER_ADDR and ports other than MASTER_PORT", first)
	}
	for settings, sameJob := range map[string]bool{
		"MASTER_ADDR=localhost": true, "TORCHELASTIC_RESTART_COUNT=1": true, "MASTER_PORT=6": false, "TORCHELASTIC_RUN_ID=other": false,
	} {
		if r := must(fromEnvironment(t, torchrun+settings)); (r.Job == first.Job) != sameJob {
			t.Errorf("%s: job %q beside %q", settings, r.Job, first.Job)
		}
	}
	if r := must(fromEnvironment(t, torchrun+"LOCAL_WORLD_SIZE=4")); r.Host != loopback || r.listenOnAll {
		t.Errorf("one node must stay on loopback: %+v", r)
	}
	_, err := fromEnvironment(t, torchrun+"MASTER_ADDR=")
	wantError(t, err, "--master-addr")
}

func TestStepsDiffer(t *testing.T) {
	first := must(fromEnvironment(t, ""))
	for _, settings := range []string{"SLURM_STEP_ID=1", "SLURM_JOB_ID=8"} {
		if m := must(fromEnvironment(t, settings)); m.Job == first.Job || m.Ports[0] == first.Ports[0] {
			t.Errorf("%s: %+v is like %+v", settings, m, first)
		}
	}
	for job := range 1000 {
		ports := slices.Compact(slices.Sorted(slices.Values(portsOf(fmt.Sprint(job)))))
		if len(ports) != candidatePorts || ports[0] < 20000 || ports[len(ports)-1] > 26999 {
			t.Fatalf("job %d has ports %v", job, ports)
		}
	}
}
