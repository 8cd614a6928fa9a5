package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// longestAttribute is a small page, which holds any line that the kernel writes.
const longestAttribute = 4096

// readAttribute returns the one line of a sysfs file.
func readAttribute(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case info.IsDir():
		return "", errors.New("it is a folder")
	case !info.Mode().IsRegular(): // opening it could block
		return "", errors.New("it is a pipe, a socket or a device")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, longestAttribute+1))
	text := strings.TrimSpace(string(data))
	switch {
	case err != nil:
		return "", err
	case len(data) > longestAttribute:
		return "", fmt.Errorf("it is longer than %d bytes", longestAttribute)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", fmt.Errorf("it holds %.20q", text)
	}
	return text, nil
}

// sysfsText returns an attribute, or "" if it cannot be read, which is normal:
// a port that is down may refuse to give its rate. MalformedFiles reports the abnormal cases.
func sysfsText(path ...string) string {
	text, _ := readAttribute(filepath.Join(path...))
	return text
}

// Firmware returns a NIC's firmware version and board id.
func Firmware(sysfs string, nic NIC) (version, board string) {
	folder := filepath.Join(rdmaClass(sysfs), nic.Name)
	return sysfsText(folder, "fw_ver"), sysfsText(folder, "board_id")
}

// ModuleVersion is empty for a module that is not loaded, and for most that
// come with the kernel.
func ModuleVersion(sysfs, module string) string { return sysfsText(sysfs, "module", module, "version") }
