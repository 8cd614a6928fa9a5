package systest

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

// twoNodes are network namespaces with two cables between them: tasks meet over
// "control", and NIXL takes "data".
type twoNodes struct {
	t       *testing.T
	holders [2]string // the pids that keep them alive
}

func newTwoNodes(t *testing.T) twoNodes {
	t.Helper()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to lay cables between network namespaces")
	}
	unshare(t, "--net", "")
	n := twoNodes{t: t}
	for node := range n.holders {
		holder := exec.CommandContext(t.Context(), "sleep", "1h")
		holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		check(t, holder.Start())
		t.Cleanup(func() { _ = holder.Wait() })
		n.holders[node] = strconv.Itoa(holder.Process.Pid)
	}
	n.ip(0, "link add name control type veth peer name control netns "+n.holders[1], "link add name data type veth peer name data netns "+n.holders[1])
	for node := range n.holders {
		n.ip(node, fmt.Sprintf("address add 192.0.2.%d/24 dev control", node+1), fmt.Sprintf("address add 198.51.100.%d/24 dev data", node+1),
			"link set dev lo up", "link set dev control up", "link set dev data up")
	}
	// UCX passes over an interface until the kernel has noticed its carrier.
	for node := range n.holders {
		for deadline := time.Now().Add(patience); !strings.Contains(n.ip(node, "link show dev data"), "state UP"); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the cable does not come up")
			}
		}
	}
	return n
}

func (n twoNodes) enter(node int) []string {
	return []string{testenv.Program(n.t, "nsenter"), "--net", "--target", n.holders[node]}
}

func (n twoNodes) ip(node int, lines ...string) string {
	n.t.Helper()
	argv := append(n.enter(node), testenv.Program(n.t, "ip"), "-batch", "-")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	output, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("ip %q: %v\n%s", lines, err, output)
	}
	return string(output)
}

// setCables takes cables "up" or "down" at the second node.
func (n twoNodes) setCables(state string, cables ...string) {
	n.t.Helper()
	for _, cable := range cables {
		n.ip(1, "link set dev "+cable+" "+state)
	}
}

// start runs a job of a task on each node, with NIXL over TCP.
func (n twoNodes) start(flags ...string) (tasks []*job) {
	n.t.Helper()
	for node, name := range []string{"a", "b"} {
		// Its own /sys, where UCX looks for interfaces.
		c := alone.behind(n.enter(node)...).behind("unshare", "--uts", "--mount").behind(afterShell("hostname " + name + " && mount -t sysfs sysfs /sys")...)
		meeting := fmt.Sprintf("--world-size=2 --rank=%d --master-addr=192.0.2.1", node)
		tasks = append(tasks, c.withNIXL(n.t, "UCX_NET_DEVICES=data", "UCX_TLS=tcp").start(n.t, slices.Concat(flags, []string{overNIXL, meeting})...))
	}
	return tasks
}
