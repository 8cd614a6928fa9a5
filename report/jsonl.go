package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
)

// WriteJSON writes a record as one line, in one call to w.
func WriteJSON(w io.Writer, r *Record) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// Append adds a record to a JSON Lines file, which it creates if need be. The
// record starts on a new line even if the file's last line was left unfinished.
func Append(path string, r *Record) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	if endsInMidLine(path) {
		line.WriteByte('\n')
	}
	if err = WriteJSON(&line, r); err == nil {
		_, err = file.Write(line.Bytes())
	}
	return errors.Join(err, file.Close())
}

func endsInMidLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	last := make([]byte, 1)
	_, err = file.ReadAt(last, info.Size()-1)
	return err == nil && last[0] != '\n'
}
