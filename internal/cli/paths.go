package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// These checks try the real thing, since permission bits say little of root,
// read-only mounts or network file systems. They leave nothing behind.

func checkAppendable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return checkCreatable(filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("cannot be written: %w", errors.Unwrap(err))
	}
	return file.Close()
}

func checkCreatable(folder string) error {
	probe, err := os.CreateTemp(folder, ".epbench-")
	if err != nil {
		return fmt.Errorf("cannot write in the folder %q: %w", folder, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// checkDumpFolder looks at the nearest folder that exists; ranks create the rest.
func checkDumpFolder(path string) error {
	if path == "" {
		return nil
	}
	folder := filepath.Clean(path)
	for folder != filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		folder = filepath.Dir(folder)
	}
	if err := checkCreatable(folder); err != nil {
		return fmt.Errorf("%v: %w", setting{"dump", path, fromCommandLine}, err)
	}
	return nil
}
