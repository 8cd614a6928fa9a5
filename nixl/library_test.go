package nixl

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"epbench/internal/dl"
	"epbench/internal/testenv"
)

// openAndReport runs in a process of its own, since a process opens NIXL once.
func openAndReport() error {
	lib, err := Open()
	if err != nil {
		return err
	}
	agent, err := lib.NewAgent(Config{Backend: UCX})
	if err != nil {
		return err
	}
	fmt.Println(lib.Path, "version="+lib.Version, slices.DeleteFunc(slices.Sorted(slices.Values(os.Environ())), func(s string) bool { return !strings.HasPrefix(s, "UCX_") }))
	return agent.Close()
}

func openWith(t *testing.T, environment ...string) (report string, err error) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = slices.Concat(environment, []string{roleVariable + "=open", "UCX_NET_DEVICES=lo"})
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(strings.TrimSpace(string(out)))
	}
	return string(out), nil
}

func touch(t *testing.T, path string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, nil, 0o644))
	return path
}

func TestDeclarationsMatchTheRealHeader(t *testing.T) {
	header := testenv.Built(t, "nixl/wrapper.h")
	out, err := exec.Command(testenv.Program(t, "cc"), "-fsyntax-only", "-I.", "-I"+filepath.Dir(header), "testdata/check_header.c").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestOpenFindsTheWheel(t *testing.T) {
	testenv.Slow(t)
	path, err := filepath.EvalSymlinks(testenv.NIXL(t))
	must(t, err)
	site, _, _ := wheelOf(path)
	version := strings.TrimSuffix(strings.TrimPrefix(dl.Glob(site, "*.dist-info")[0], site+"/nixl_cu12-"), ".dist-info")
	for _, setting := range []string{libraryVariable + "=" + path, "LD_LIBRARY_PATH=" + filepath.Dir(path), "PYTHONPATH=" + site} {
		report, err := openWith(t, setting)
		must(t, err)
		for _, want := range []string{path + " version=" + version + " ", "UCX_MM_ERROR_HANDLING=y", "UCX_MODULE_DIR=" + site + "/nixl_cu12.libs/ucx"} {
			if !strings.Contains(report, want) {
				t.Errorf("with %s: no %q in %s", setting, want, report)
			}
		}
	}
}

func TestOpenKeepsTheUsersSettings(t *testing.T) {
	report, err := openWith(t, libraryVariable+"="+testenv.NIXL(t), "UCX_MM_ERROR_HANDLING=n", "UCX_LOG_LEVEL=info")
	must(t, err)
	if !strings.Contains(report, "UCX_MM_ERROR_HANDLING=n") || strings.Count(report, "\n") != 1 {
		t.Errorf("want the user's setting, and no log on standard output:\n%s", report)
	}
}

func TestDefaultsDrawNoWarning(t *testing.T) {
	testenv.Slow(t)
	for transports, want := range map[string]bool{"all": true, "sm,tcp": true, "posix,tcp": true, "^posix": true, "tcp": false, "^sm": false, "^posix,sysv": false} {
		report, err := openWith(t, libraryVariable+"="+testenv.NIXL(t), "UCX_TLS="+transports, "UCX_LOG_FILE=stdout")
		must(t, err)
		if strings.Contains(report, "unused") || strings.Contains(report, "UCX_MM_ERROR_HANDLING=y") != want {
			t.Errorf("with UCX_TLS=%s: %s", transports, report)
		}
	}
}

func TestOpenErrors(t *testing.T) {
	path := testenv.NIXL(t)
	site, _, _ := wheelOf(path)
	brokenPlugin := touch(t, filepath.Join(t.TempDir(), "libplugin_UCX.so"))
	brokenLibrary := touch(t, filepath.Join(t.TempDir(), libraryName))
	for want, setting := range map[string]string{
		"set EPBENCH_NIXL_LIB to a working":     libraryVariable + "=/absent/" + libraryName,
		"too old: it has no nixl_capi_create_c": libraryVariable + "=libm.so.6",
		brokenLibrary:                           "LD_LIBRARY_PATH=" + filepath.Dir(brokenLibrary),
		"NIXL has no UCX plugin in":             "NIXL_PLUGIN_DIR=" + t.TempDir(),
		"UCX plugin: " + brokenPlugin:           "NIXL_PLUGIN_DIR=" + filepath.Dir(brokenPlugin),
	} {
		_, err := openWith(t, setting, "PYTHONPATH="+site) // a good one is within reach
		wantError(t, err, want)
	}
}

func TestSearchOrder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "odd[name]")
	for name, folder := range map[string]string{
		"PYTHONPATH": "path", "VIRTUAL_ENV": "venv", "CONDA_PREFIX": "conda", "PYTHONUSERBASE": "base", "HOME": "home", "PATH": "python/bin",
	} {
		t.Setenv(name, filepath.Join(root, folder))
	}
	must(t, os.Chmod(touch(t, filepath.Join(root, "python/bin/python3")), 0o755))
	_, err := find(libraryFolders(root))
	wantError(t, err, "is not on the loader's path", "pip install --no-deps", libraryVariable)

	touch(t, filepath.Join(root, "path/.nixl_cu12.mesonpy.libs/libnixl.so"))
	_, err = find(libraryFolders(root))
	wantError(t, err, "too old", "path/.nixl_cu12")

	for _, folder := range []string{ // worst first
		"usr/lib64/python3.9/site-packages/.nixl_cu12.mesonpy.libs",
		"usr/local/lib/python3.12/dist-packages/.nixl_cu13.mesonpy.libs",
		"python/lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs",
		"home/.local/lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs",
		"base/lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs",
		"conda/lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs",
		"venv/lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs",
		"path/.nixl_cu13.mesonpy.libs",
		"opt/nvidia/nvda_nixl/lib64",
		"opt/nvidia/nvda_nixl/lib/x86_64-linux-gnu",
	} {
		want := touch(t, filepath.Join(root, folder, libraryName))
		if got, err := find(libraryFolders(root)); got != want {
			t.Errorf("found %s, %v; want %s", got, err, want)
		}
	}
}
