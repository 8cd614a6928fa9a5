package testenv

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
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
	var log bytes.Buffer
	cmd.Stderr = &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(stop)

	for deadline := time.Now().Add(30 * time.Second); !healthy(client); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			stop()
			t.Fatalf("etcd did not start:\n%s", &log)
		}
	}
	return &EtcdServer{URL: client, Process: cmd.Process}
}

func healthy(url string) bool {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url + "/health")
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// freeURLs holds every port until it has them all, so that they differ.
func freeURLs(t testing.TB, n int) []string {
	t.Helper()
	urls := make([]string, n)
	for i := range urls {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = listener.Close() }()
		urls[i] = "http://" + listener.Addr().String()
	}
	return urls
}
