package nixl

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

type usage struct{ residentKiB, anonymousKiB, threads, descriptors, mappings int }

func usageOf(t testing.TB, pid int) usage {
	t.Helper()
	debug.FreeOSMemory()
	proc := fmt.Sprintf("/proc/%d/", pid)
	status, err := os.ReadFile(proc + "status")
	must(t, err)
	descriptors, err := os.ReadDir(proc + "fd")
	must(t, err)
	maps, err := os.ReadFile(proc + "maps")
	must(t, err)
	field := func(name string) (value int) {
		_, rest, _ := strings.Cut(string(status), name+":")
		_, err := fmt.Sscan(rest, &value)
		must(t, err)
		return value
	}
	return usage{field("VmRSS"), field("RssAnon"), field("Threads"), len(descriptors), strings.Count(string(maps), "\n")}
}

func TestCyclesLeaveNothingBehind(t *testing.T) {
	testenv.Slow(t)
	overEachPath(t, func(t *testing.T) {
		r := startEcho(t, Config{Rank: 1, Backend: UCX})
		cycles := func(n int) {
			for range n {
				e, err := newEnd(Config{Backend: UCX})
				must(t, err)
				e.meet(t, r)
				e.roundTrip(t, r, row, 0)
				must(t, e.Disconnect(1))
				e.meet(t, r)
				e.roundTrip(t, r, row, 0)
				must(t, e.destroy())
			}
		}
		cycles(20)
		before := usageOf(t, os.Getpid())
		cycles(200)
		after := usageOf(t, os.Getpid())
		t.Logf("from %+v to %+v", before, after)
		// Go may start a few threads and arenas of its own.
		if after.residentKiB > before.residentKiB+8<<10 || after.threads > before.threads+4 ||
			after.descriptors > before.descriptors || after.mappings > before.mappings+40 {
			t.Error("usage grew")
		}
	})
}

func TestBadConfigs(t *testing.T) {
	lib := openWheel(t)
	t.Setenv("UCX_TLS", "tcp") // so that without its devices UCX has nothing
	t.Setenv("UCX_NET_DEVICES", "absent0:1")
	for want, config := range map[string]Config{
		"-1 is not a rank":     {Rank: -1, Backend: UCX},
		"unknown NIXL backend": {Backend: "ucx"},
		"etcd needs":           {Backend: UCX, Etcd: &Etcd{}},
		"did not start":        {Backend: UCX},
	} {
		_, err := lib.NewAgent(config)
		wantError(t, err, want)
	}
}

func TestMisuse(t *testing.T) {
	e := startEnd(t, Config{Backend: UCX})
	wantError(t, e.Register(e.outbox(), 1), "already registered")
	wantError(t, e.Register(e.inbox(), 0), "empty")
	wantError(t, e.Register(Address{Ptr: e.inbox().Ptr, GPU: true, Ordinal: 3}, row), "GPU 3", "refused")
	wantError(t, e.Deregister(e.inbox()), "not registered")
	wantError(t, e.Post([]Write{{Size: -1}}), "nothing was posted")
	wantError(t, e.Publish(), "without etcd")
	metadata, err := e.Metadata()
	must(t, err)
	for _, bad := range [][]byte{nil, []byte("not metadata"), metadata[:20]} {
		_, err := e.Connect(bad)
		wantError(t, err, "metadata")
	}
	must(t, e.Post(nil))
	must(t, e.Disconnect(5))

	must(t, e.Close())
	must(t, e.Close())
	_, _, pollErr := e.Poll()
	_, metadataErr := e.Metadata()
	_, connectErr := e.Connect(metadata)
	for _, err := range []error{pollErr, metadataErr, connectErr, e.Post(nil), e.Register(e.inbox(), 1), e.Deregister(e.outbox()), e.Disconnect(1), e.Fetch(1)} {
		wantError(t, err, "closed")
	}
}
