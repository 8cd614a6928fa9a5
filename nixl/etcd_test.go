package nixl

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func keysIn(t *testing.T, server *testenv.EtcdServer) []string {
	t.Helper()
	response, err := http.Post(server.URL+"/v3/kv/range", "application/json", strings.NewReader(`{"key":"AA==","range_end":"AA=="}`))
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	var all struct{ Kvs []struct{ Key []byte } }
	must(t, json.NewDecoder(response.Body).Decode(&all))
	var keys []string
	for _, kv := range all.Kvs {
		keys = append(keys, string(kv.Key))
	}
	return keys
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestEtcdRoute(t *testing.T) {
	server := testenv.Etcd(t)
	etcd := &Etcd{Endpoints: server.URL, Prefix: "/run", Timeout: patience}
	otherRun := startEnd(t, Config{Backend: UCX, Etcd: &Etcd{Endpoints: server.URL, Prefix: "/run2", Timeout: patience}})
	must(t, otherRun.Publish())
	e, r := startEnd(t, Config{Backend: UCX, Etcd: etcd}), startEcho(t, Config{Rank: 1, Backend: UCX, Etcd: etcd})
	for range 2 {
		e.meet(t, r)
		e.roundTrip(t, r, 128*row, row)
		must(t, e.Disconnect(1))
	}
	must(t, e.Close())
	want := []string{"/run/rank1/", "/run/rank1/metadata", "/run2/rank0/", "/run2/rank0/metadata"}
	if keys := keysIn(t, server); !slices.Equal(keys, want) {
		t.Errorf("etcd holds %q, want %q", keys, want)
	}
}

func TestWithdrawDisconnectsPeers(t *testing.T) {
	etcd := &Etcd{Endpoints: testenv.Etcd(t).URL, Prefix: "/run", Timeout: patience}
	e, other := startEnd(t, Config{Backend: UCX, Etcd: etcd}), startEnd(t, Config{Rank: 1, Backend: UCX, Etcd: etcd})
	must(t, other.Publish())
	must(t, e.Fetch(1))
	time.Sleep(500 * time.Millisecond) // NIXL starts to watch only after it has loaded
	must(t, other.withdraw())
	eventually(t, "the peer is dropped", func() bool { return !e.connected(1) })
}

func TestFetchOutlastsNIXLsOwnWait(t *testing.T) {
	testenv.Slow(t)
	etcd := &Etcd{Endpoints: testenv.Etcd(t).URL, Prefix: "/run", Timeout: patience}
	e, late := startEnd(t, Config{Backend: UCX, Etcd: etcd}), startEnd(t, Config{Rank: 1, Backend: UCX, Etcd: etcd})
	published := make(chan error)
	time.AfterFunc(6*time.Second, func() { published <- late.Publish() })
	err := e.Fetch(1)
	must(t, <-published)
	must(t, err)
}

func TestEtcdThatDoesNotAnswer(t *testing.T) {
	testenv.Slow(t)
	for name, silence := range map[string]func(*testing.T, *os.Process){
		"frozen": freeze,
		"gone":   func(t *testing.T, p *os.Process) { must(t, p.Kill()) },
	} {
		t.Run(name, func(t *testing.T) {
			server := testenv.Etcd(t)
			silence(t, server.Process)
			e := startEnd(t, Config{Backend: UCX, Etcd: &Etcd{Endpoints: server.URL, Prefix: "/run", Timeout: 300 * time.Millisecond}})
			start := time.Now()
			must(t, e.Publish())
			wantError(t, e.Fetch(1, 2), "peer 1", server.URL, "300ms")
			if err := e.Close(); err != nil || name == "frozen" {
				wantError(t, err, server.URL, "/run")
			}
			if took := time.Since(start); took > 4*time.Second {
				t.Errorf("giving up took %v", took)
			}
		})
	}
}

func TestEtcdInTheEnvironmentIsIgnored(t *testing.T) {
	server := testenv.Etcd(t)
	t.Setenv("NIXL_ETCD_ENDPOINTS", server.URL)
	must(t, startEnd(t, Config{Backend: UCX}).Close())
	if keys := keysIn(t, server); len(keys) > 0 {
		t.Errorf("etcd holds %q", keys)
	}
	if os.Getenv("NIXL_ETCD_ENDPOINTS") != server.URL {
		t.Error("the user's setting is lost")
	}
}
