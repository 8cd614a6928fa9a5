package dl

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func compile(t *testing.T, source string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "libtest.so")
	cc := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), "-shared", "-fPIC", "-o", path, "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

func mustOpen(t *testing.T, name string, scope Scope) *Library {
	t.Helper()
	library, err := Open(name, scope)
	if err != nil {
		t.Fatal(err)
	}
	return library
}

func TestSymbol(t *testing.T) {
	path := compile(t, "int answer = 42;")
	library := mustOpen(t, path, Local)
	if addr, err := library.Symbol("answer"); err != nil || *(*int32)(addr) != 42 {
		t.Errorf("answer: got %v, %v", addr, err)
	}
	if _, err := library.Symbol("question"); err == nil || err.Error() != path+" has no symbol question" {
		t.Errorf("question: got %v", err)
	}
}

func TestOpenNamesAMissingLibrary(t *testing.T) {
	if _, err := Open("libnothing.so", Local); err == nil || !strings.Contains(err.Error(), "libnothing.so") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyGlobalSymbolsReachLaterLibraries(t *testing.T) {
	for name, scope := range map[string]Scope{"local": Local, "global": Global} {
		mustOpen(t, compile(t, "int "+name+";"), scope)
		_, err := Open(compile(t, "extern int "+name+"; int *use = &"+name+";"), Local)
		if (err == nil) != (scope == Global) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOpenKeepsSignalsFromUCX(t *testing.T) {
	t.Setenv("UCX_ERROR_SIGNALS", "SEGV")
	t.Setenv("UCX_DEBUG_SIGNO", "1")
	mustOpen(t, "libc.so.6", Local)
	if signals, set := os.LookupEnv("UCX_ERROR_SIGNALS"); !set || signals != "" || os.Getenv("UCX_DEBUG_SIGNO") != "0" {
		t.Error("UCX would take the signals")
	}
}

var garbage []byte

func TestCollectorRestsWhileALibraryLoads(t *testing.T) {
	path := compile(t, `#include <time.h>
		#include <unistd.h>
		struct timespec loading[2];
		__attribute__((constructor)) static void load(void) {
			clock_gettime(CLOCK_REALTIME, &loading[0]);
			usleep(100000);
			clock_gettime(CLOCK_REALTIME, &loading[1]);
		}`)
	go func() {
		for t.Context().Err() == nil {
			garbage = make([]byte, 1<<20)
			time.Sleep(time.Millisecond)
		}
	}()
	addr, err := mustOpen(t, path, Local).Symbol("loading")
	if err != nil {
		t.Fatal(err)
	}
	loading := (*[2]syscall.Timespec)(addr)
	var stats debug.GCStats
	debug.ReadGCStats(&stats)
	for _, end := range stats.PauseEnd {
		if end.UnixNano() > loading[0].Nano() && end.UnixNano() < loading[1].Nano() {
			t.Fatal("the collector ran")
		}
	}
	if debug.SetGCPercent(100) < 0 {
		t.Error("the collector stayed off")
	}
}
