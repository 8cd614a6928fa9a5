package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Read returns the records in files and folders, in the order stored. A file is
// JSON Lines, or JSON with a record or a list of them. A folder stands for the
// .jsonl and .json files in and below it, by name.
//
// The warnings say what was passed over: a torn line, a folder's file of another
// kind, or a record that an earlier file holds too. A newer schema is an error.
func Read(paths ...string) (records []*Record, warnings []string, err error) {
	s := store{seen: map[identity][]*Record{}}
	for _, path := range paths {
		if err := s.add(path); err != nil {
			return nil, nil, err
		}
	}
	return s.records, s.warnings, nil
}

// A store is what has been read so far.
type store struct {
	records  []*Record
	warnings []string
	seen     map[identity][]*Record
}

func (s *store) add(path string) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return s.addFile(path)
	}
	// The slash follows a link, which is how a baseline is often pinned.
	return filepath.WalkDir(path+"/", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != path+"/" && strings.HasPrefix(filepath.Base(name), ".")
		switch extension := strings.ToLower(filepath.Ext(name)); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden || entry.IsDir() || extension != ".jsonl" && extension != ".json":
			return nil
		}
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return nil // nobody will write to a pipe that was not asked for
		}
		if err = s.addFile(name); errors.Is(err, errNoRecords) {
			s.warnings, err = append(s.warnings, fmt.Sprintf("skipped %v", err)), nil
		}
		return err
	})
}

// addFile drops copies, or one measurement would pass for two samples.
func (s *store) addFile(path string) error {
	records, warnings, err := readFile(path)
	if err != nil {
		return err
	}
	held := len(records)
	records = slices.DeleteFunc(records, func(r *Record) bool {
		return slices.ContainsFunc(s.seen[identify(r)], func(other *Record) bool { return reflect.DeepEqual(r, other) })
	})
	if copies := held - len(records); copies > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: skipped %s that an earlier file holds too", path, count(copies, "record")))
	}
	for _, r := range records {
		s.seen[identify(r)] = append(s.seen[identify(r)], r)
	}
	s.records, s.warnings = append(s.records, records...), append(s.warnings, warnings...)
	return nil
}

// An identity is the same in copies of a record, and seldom otherwise.
type identity struct {
	time           int64
	tokens, repeat int
	step           Summary
}

func identify(r *Record) identity {
	id := identity{time: r.Time.UnixNano(), tokens: r.Config.Tokens, repeat: r.Repeat}
	if r.StepMicros != nil {
		id.step = *r.StepMicros
	}
	return id
}
