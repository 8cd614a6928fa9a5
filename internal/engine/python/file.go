package python

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"epbench/internal/infile"
)

// FilePrefix starts a value of --engine that names a user's adapter.
const FilePrefix = "file:"

// maxSource bounds an adapter, which is sent to every rank.
const maxSource = 1 << 20

// Template returns an adapter that runs as it stands.
func Template() string {
	source, _ := driver.ReadFile("driver/template.py") // it is embedded
	return string(source)
}

// ReadFile reads a user's adapter, and checks its header.
func ReadFile(path string) (*Library, error) {
	text, err := infile.Read(path, maxSource)
	if err != nil {
		return nil, fmt.Errorf("the file %w", err)
	}
	// Python takes any of these for the end of a line.
	source := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	for i, line := range strings.Split(source, "\n") {
		if !utf8.ValidString(line) {
			return nil, fmt.Errorf("%s:%d: the line is not UTF-8; save the file as UTF-8", path, i+1)
		}
	}
	return Parse(FilePrefix+path, path, source)
}
