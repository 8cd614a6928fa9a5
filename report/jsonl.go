package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// WriteJSON writes a record as one line, in one call to w.
func WriteJSON(w io.Writer, r *Record) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// Append adds a record to a JSON Lines file, which it creates if need be, and
// returns once that is on disk. The record starts on a new line even if the
// file's last line was left unfinished. Many processes may append at once.
func Append(path string, r *Record) error {
	var line bytes.Buffer
	if err := WriteJSON(&line, r); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(appendLine(file, line.Bytes()), file.Close())
}

func appendLine(file *os.File, line []byte) error {
	locked := lock(file)
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if endsInMidLine(file.Name(), before.Size()) {
		line = append([]byte{'\n'}, line...)
	}
	written, err := file.Write(line)
	if !before.Mode().IsRegular() {
		return err
	}
	if err == nil {
		syncNew(file.Name(), before.Size())
		return file.Sync() // which is when NFS tells of a full disk
	}
	// If this fails too, readers skip the torn line.
	if after, err := file.Stat(); err == nil && locked && after.Size() == before.Size()+int64(written) {
		_ = file.Truncate(before.Size())
	}
	return err
}

// lockAllowance is shorter than the time for which other tasks wait for this one.
const lockAllowance = 5 * time.Second

// lock holds until the file is closed. NFS has no atomic append: each client
// writes at the size it last saw, and taking a lock is what makes it look again.
// Where there are no locks, or their holder is stuck, one write must do.
func lock(file *os.File) bool {
	for deadline := time.Now().Add(lockAllowance); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.EINTR) {
			return err == nil
		}
	}
	return false
}

// syncNew makes a new file's name outlast a crash, where the file system can.
func syncNew(path string, size int64) {
	if size > 0 {
		return
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}

func endsInMidLine(path string, size int64) bool {
	if size == 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	last := make([]byte, 1)
	_, err = file.ReadAt(last, size-1)
	return err == nil && last[0] != '\n'
}
