package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// NIXL returns the path of the C API in NVIDIA's wheel, for EPBENCH_NIXL_LIB.
func NIXL(t testing.TB) string {
	t.Helper()
	return Built(t, "nixl/.nixl_cu12.mesonpy.libs/libnixl_capi.so")
}

// EtcdProgram is Debian's etcd, as `make test` unpacks it.
func EtcdProgram(t testing.TB) string {
	t.Helper()
	return Built(t, "etcd/usr/bin/etcd")
}

// An EtcdServer is a real etcd on loopback.
type EtcdServer struct {
	URL     string
	Process *os.Process // to stop or kill it early
}

// Etcd starts an empty etcd that lasts as long as the test.
func Etcd(t testing.TB) *EtcdServer {
	t.Helper()
	urls := freeURLs(t, 2)
	client, peer := urls[0], urls[1]
	cmd := exec.Command(EtcdProgram(t), "--data-dir", t.TempDir(),
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
		"--heartbeat-interval", "10", "--election-timeout", "100") // alone, it need not wait a second to lead
	serve(t, cmd, client+"/health")
	return &EtcdServer{URL: client, Process: cmd.Process}
}
