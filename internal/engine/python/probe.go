package python

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// An Installation is what an interpreter has of one library.
type Installation struct {
	// Installed says that the library's files are there, whether or not they load.
	Installed bool
	// Version is the library's and Torch is torch's, if both loaded.
	Version, Torch string
	// CUDA says that this torch can use a GPU here.
	CUDA bool
	// Problem says why the library did not load, and what to install.
	Problem string
}

// Probe looks for each library in an interpreter, within the timeout. One that is there is imported
// in a process of its own, since libraries may clash or crash as they load.
func Probe(python string, libraries []*Library, timeout time.Duration) []Installation {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("it took more than %v", timeout))
	defer cancel()
	modules := []string{"torch"}
	for _, l := range libraries {
		modules = append(modules, l.Modules...)
	}
	var search struct{ Found []string }
	errSearch := askProbe(ctx, python, args{"modules": modules}, &search)

	installations := make([]Installation, len(libraries))
	var imports sync.WaitGroup
	for i, l := range libraries {
		switch {
		case errSearch != nil:
			installations[i].Problem = fmt.Sprintf("%s does not run (%v); install Python, %s", python, errSearch, interpreterAdvice)
		case len(l.Modules) > 0 && !slices.Contains(search.Found, l.Modules[0]):
			installations[i].Problem = fmt.Sprintf("%s has no %s; install %s, %s", python, l.Modules[0], l.Install, interpreterAdvice)
		case !slices.Contains(search.Found, "torch"):
			installations[i].Problem = fmt.Sprintf("%s has no torch; install torch, %s", python, interpreterAdvice)
		default:
			imports.Go(func() { installations[i] = l.tryImport(ctx, python) })
		}
	}
	imports.Wait()
	return installations
}

func (l *Library) tryImport(ctx context.Context, python string) Installation {
	var factories []string
	for _, protocol := range slices.Sorted(maps.Keys(l.Protocols)) {
		factories = append(factories, l.Protocols[protocol].Adapter)
	}
	found := Installation{Installed: true}
	request := args{"filename": l.Filename, "source": l.Source, "factories": factories}
	if err := askProbe(ctx, python, request, &found); err != nil {
		found.Problem = fmt.Sprintf("%s cannot import it (%.400v); install %s, in a build for that Python and its torch",
			python, err, l.Install)
	}
	return found
}

// askProbe runs probe.py for one request.
func askProbe(ctx context.Context, python string, request args, result any) error {
	archive, err := zipDriver()
	if err != nil {
		return err
	}
	defer archive.Close()
	input, err := json.Marshal(request)
	if err != nil {
		return err
	}
	// The archive replaces the current folder on the path, as it does in a run.
	const program = `import sys; sys.path[:] = ["/proc/self/fd/3", *filter(None, sys.path)]
import epbench.probe; epbench.probe.main()`
	cmd := exec.CommandContext(ctx, python, "-c", program)
	cmd.ExtraFiles = []*os.File{archive}
	cmd.Stdin = bytes.NewReader(input)
	// The interpreter may be behind a script, so the whole group is ended.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return fmt.Errorf("%w: %s", err, lastLine(exit.Stderr))
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	// A script round the interpreter may have printed first.
	reply := []byte(lastLine(output))
	var failure struct{ Error string }
	if err := json.Unmarshal(reply, &failure); err != nil {
		return fmt.Errorf("read its reply: %w", err)
	}
	if failure.Error != "" {
		return errors.New(strings.Join(strings.Fields(failure.Error), " "))
	}
	return json.Unmarshal(reply, result)
}

func lastLine(output []byte) string {
	text := strings.TrimSpace(string(output))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
