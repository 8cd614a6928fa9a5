package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// These checks try the real operation, since permission bits say little about root, read-only mounts or
// network file systems. They leave nothing behind.

func checkAppendable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return checkCreatable(filepath.Dir(destinationOf(path)))
	}
	if err != nil {
		return fmt.Errorf("cannot be written: %w", errors.Unwrap(err))
	}
	return file.Close()
}

// checkReplaceable checks that a temporary file can be created beside the file that it will replace.
func checkReplaceable(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // then checkAppendable has said all there is
	}
	return checkCreatable(filepath.Dir(destinationOf(path)))
}

// destinationOf follows links to where a file is, or would be created.
func destinationOf(path string) string {
	const mostLinks = 40 // as the kernel allows
	for range mostLinks {
		folder, name := filepath.Split(path)
		folder, err := filepath.EvalSymlinks(folder + ".")
		if err != nil {
			break
		}
		target, err := os.Readlink(path)
		if err != nil {
			if absolute, err := filepath.Abs(filepath.Join(folder, name)); err == nil {
				return absolute
			}
			break
		}
		path = target
		if !filepath.IsAbs(target) {
			path = folder + "/" + target
		}
	}
	return path
}

func checkCreatable(folder string) error {
	probe, err := os.CreateTemp(folder, ".epbench-")
	if err != nil {
		return fmt.Errorf("cannot write in the folder %q: %w", folder, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// checkDumpFolder looks at the nearest folder that exists; ranks create the rest.
func checkDumpFolder(dump setting) error {
	if dump.value == "" {
		return nil
	}
	folder := filepath.Clean(dump.value)
	for folder != filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		folder = filepath.Dir(folder)
	}
	if err := checkCreatable(folder); err != nil {
		return fmt.Errorf("%v: %w", dump, err)
	}
	return nil
}
