package tcp

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
)

// launch runs a launcher, in whose shell scripts $TASK is a task.
func launch(t *testing.T, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env = append(os.Environ(), roleVariable+"=launched", "TASK="+must(os.Executable()),
		"MASTER_ADDR=ignored", "MASTER_PORT=1", "GORACE=atexit_sleep_ms=0")
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func wantLines(t *testing.T, output, pattern string, count int) {
	t.Helper()
	if got := len(regexp.MustCompile("(?m)^"+pattern+"$").FindAllString(output, -1)); got != count {
		t.Errorf("%d lines match %q, want %d:\n%s", got, pattern, count, output)
	}
}

func TestUnderMpirun(t *testing.T) {
	testenv.Slow(t)
	for _, installation := range testenv.MPIs() {
		t.Run(installation.Name, func(t *testing.T) {
			// The shell gives each task a parent of its own.
			output := launch(t, append(installation.Argv(t, 3), "sh", "-c", `"$TASK"; exit`)...)
			wantLines(t, output, `met at 127.0.0.1:2\d{4}: \S+ \S+ \S+`, 1)
		})
	}
}

func TestUnderSrun(t *testing.T) {
	testenv.Slow(t)
	sixteen := `met at n1:\d+:` + strings.Repeat(" n1", 8) + strings.Repeat(" n2", 8)
	for _, c := range []struct {
		name, script, want string
		count              int
	}{
		{"a task a node", `srun -N2 --mpi=none --gpus-per-node=8 "$TASK"`, `met at n1:\d+: n1 n2`, 1},
		{"two steps of 16 tasks at once", // each has a task that is late, so that they overlap
			`salloc -N2 -n32 sh -ec 'step() { srun --mpi=none --exact -n16 --ntasks-per-node=8 sh -c "
				[ \$SLURM_PROCID != 15 ] || { touch /run/step\$SLURM_STEP_ID; until [ -e /run/step0 -a -e /run/step1 ]; do sleep 0.1; done; }
				exec \"\$TASK\""; }; step & step; wait $!'`, sixteen, 2},
		{"cyclic", `srun -N2 -n3 -m cyclic "$TASK"`, `met at n1:\d+: n1 n2 n1`, 1},
		{"task 0 on the last node", `srun -n3 -m arbitrary -w n2,n1,n2 "$TASK"`, `met at n2:\d+: n2 n1 n2`, 1},
		{"a node's own name is loopback",
			`srun -N2 unshare --mount sh -ec '{ echo 127.0.1.1 $(hostname); grep -v " $(hostname)$" /etc/hosts; } >/dev/shm/hosts
				mount --bind /dev/shm/hosts /etc/hosts; exec "$TASK"'`, `met at n1:\d+: n1 n2`, 1},
		{"a node never arrives",
			`! TCP_TEST_TIMEOUT=3s srun -N2 -n3 sh -c '[ $SLURM_PROCID = 2 ] || exec "$TASK"'`, `task 2 \(n2\) did not join .*`, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantLines(t, launch(t, append(testenv.SlurmArgv(t, ""), "sh", "-c", c.script)...), c.want, c.count)
		})
	}
}
