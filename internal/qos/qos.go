// Package qos finds the traffic class and service level for which a site has tuned its
// fabric, so that every transport uses them. A RoCE fabric is often lossless for one class
// only, and transports that ran in different classes could not be compared.
//
// Sites state these, with their devices, GID and partition, as NCCL's settings: in the
// environment or in NCCL's files.
package qos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/infile"
)

// A Setting is a number that NCCL and UCX each take from a variable of their own.
type Setting struct {
	nccl, ucx string
	bits      int
}

// The settings. UCX takes a partition by its key and NCCL by its index, so that one is not passed on.
var (
	TrafficClass = Setting{"NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS", 8}
	ServiceLevel = Setting{"NCCL_IB_SL", "UCX_IB_SL", 4}
	PKeyIndex    = Setting{"NCCL_IB_PKEY", "", 15}
)

// fromFiles are the variables that are taken from NCCL's files.
var fromFiles = []string{TrafficClass.nccl, ServiceLevel.nccl, PKeyIndex.nccl, "NCCL_IB_GID_INDEX", "NCCL_IB_HCA"}

// A Site holds the settings as they were when it was read.
type Site struct {
	// Warnings name the files and lines that were ignored.
	Warnings []string

	values map[string]string
	files  map[string]string // where each value came from, unless from the environment
}

// Read takes each variable from where NCCL does: the environment, else NCCL_CONF_FILE
// or ~/.nccl.conf, else /etc/nccl.conf.
func Read() *Site {
	own := os.Getenv("NCCL_CONF_FILE")
	if home := os.Getenv("HOME"); own == "" && home != "" {
		own = filepath.Join(home, ".nccl.conf")
	}
	return read(os.Environ(), own, "/etc/nccl.conf")
}

func read(environment []string, files ...string) *Site {
	s := &Site{values: map[string]string{}, files: map[string]string{}}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		s.values[name] = value
	}
	for _, path := range files {
		if info, err := os.Stat(path); err != nil || info.Size() == 0 {
			continue
		}
		if err := s.readFile(path); err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s %v, so NCCL's settings in it are not used", path, err))
		}
	}
	return s
}

func (s *Site) readFile(path string) error {
	text, err := infile.Read(path, 1<<20)
	if err != nil {
		return err
	}
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		name, value, _ := strings.Cut(line, "=")
		if !slices.Contains(fromFiles, name) {
			s.warnIfMisspelt(path, line)
			continue
		}
		if _, set := s.values[name]; !set {
			s.values[name] = strings.TrimSpace(value)
			s.files[name] = path
		}
	}
	return nil
}

// warnIfMisspelt warns of a line such as "export NCCL_IB_TC=106", which NCCL silently ignores.
func (s *Site) warnIfMisspelt(path, line string) {
	words := strings.FieldsFunc(strings.ToUpper(line), func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
	meant := slices.ContainsFunc(words, func(word string) bool { return slices.Contains(fromFiles, word) })
	if meant && len(s.Warnings) < len(fromFiles) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s has the line %.60q, which NCCL and epbench ignore; write NAME=VALUE, with no spaces",
			path, strings.TrimSpace(line)))
	}
}

// Getenv is os.Getenv, with NCCL's files behind it.
func (s *Site) Getenv(name string) string { return s.values[name] }

// Value is nil where the site leaves a setting to each library. If both libraries'
// variables are set, UCX uses its own, and every other transport NCCL's.
func (s *Site) Value(setting Setting, forUCX bool) (*int, error) {
	ofNCCL, errNCCL := s.number(setting.nccl, setting.bits)
	ofUCX, errUCX := s.number(setting.ucx, setting.bits)
	if forUCX && ofUCX != nil {
		return ofUCX, nil
	}
	if !forUCX {
		errUCX = nil
	}
	return cmp.Or(ofNCCL, ofUCX), cmp.Or(errNCCL, errUCX)
}

func (s *Site) number(name string, bits int) (*int, error) {
	text := strings.TrimSpace(s.values[name])
	if text == "" || text == "-1" || text == "auto" { // NCCL's and UCX's words for no choice
		return nil, nil
	}
	n, err := strconv.ParseUint(text, 0, bits)
	if err != nil {
		if file := s.files[name]; file != "" {
			name += " in " + file
		}
		return nil, fmt.Errorf("%s is %.40q, and must be a whole number from 0 to %d", name, text, 1<<bits-1)
	}
	return new(int(n)), nil
}

// Conflicts name the settings on which NCCL's and UCX's variables disagree.
func (s *Site) Conflicts() (conflicts []string) {
	for _, setting := range []Setting{TrafficClass, ServiceLevel} {
		ofNCCL, _ := s.number(setting.nccl, setting.bits)
		ofUCX, _ := s.number(setting.ucx, setting.bits)
		if ofNCCL != nil && ofUCX != nil && *ofNCCL != *ofUCX {
			conflicts = append(conflicts, fmt.Sprintf("%s is %d and %s is %d, so transports cannot be compared fairly; unset one of them",
				setting.nccl, *ofNCCL, setting.ucx, *ofUCX))
		}
	}
	return conflicts
}

// ForUCX gives the variables that pass the site's class and level on to UCX.
func (s *Site) ForUCX() map[string]string {
	variables := map[string]string{}
	for _, setting := range []Setting{TrafficClass, ServiceLevel} {
		if value, _ := s.Value(setting, true); value != nil {
			variables[setting.ucx] = strconv.Itoa(*value)
		}
	}
	return variables
}

// ForNCCL does the same for NCCL, and adds what its files say, so that the record shows that too.
func (s *Site) ForNCCL() map[string]string {
	variables := map[string]string{}
	for name := range s.files {
		variables[name] = s.values[name]
	}
	for _, setting := range []Setting{TrafficClass, ServiceLevel} {
		if value, _ := s.Value(setting, false); value != nil {
			variables[setting.nccl] = strconv.Itoa(*value)
		}
	}
	return variables
}

// Export sets those of the variables that are unset, and returns a function that unsets them again.
func Export(variables map[string]string) (undo func(), err error) {
	var added []string
	for name, value := range variables {
		if os.Getenv(name) == "" {
			added = append(added, name)
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return func() {
		for _, name := range added {
			_ = os.Unsetenv(name) // it fails only for a name that could not be set
		}
	}, err
}
