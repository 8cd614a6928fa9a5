package report

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"epbench/internal/lists"
)

// Read returns the records in files and folders, in the order stored. A file is
// JSON Lines, or JSON with a record or a list of them, and may be compressed with
// gzip. A folder stands for the .jsonl and .json files in and below it, by name.
//
// The warnings say what was passed over: a torn line, whatever else in a folder
// looks like results, or a record that an earlier file holds too. A newer schema is an error.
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
	root := path + "/"
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return err
		}
		why := whySkipped(name, entry)
		if why != "" && holdsResults(name) {
			s.warnings = append(s.warnings, fmt.Sprintf("skipped %s, which looks like results but %s", name, why))
		}
		switch {
		case why != "" && entry.IsDir():
			return filepath.SkipDir
		case why != "" || entry.IsDir():
			return nil
		}
		err = s.addFile(name)
		if errors.Is(err, errNoRecords) {
			s.warnings = append(s.warnings, fmt.Sprintf("skipped %v", err))
			return nil
		}
		return err
	})
}

var (
	storeName = regexp.MustCompile(`(?i)\.jsonl?(\.gz)?$`)
	// resultsName also takes in what backups, log rotation and other compressors make of a store.
	resultsName = regexp.MustCompile(`(?i)\.(jsonl|ndjson)|\.json\W`)
	// resultsText is the start of a record, or of the header of a CSV file of them.
	// In a tar file, a zero byte comes before the header.
	resultsText = regexp.MustCompile(`\{\s*"schema":\s*\d|(^|\x00)time,run,mode,status,`)
)

// whySkipped is empty for an entry of a folder that is to be read.
func whySkipped(name string, entry fs.DirEntry) string {
	info, err := os.Stat(name)
	switch {
	case strings.HasPrefix(entry.Name(), "."):
		return "is hidden"
	case entry.IsDir():
		return ""
	case err == nil && info.IsDir():
		return "is a link to a folder"
	case !storeName.MatchString(name):
		return "is not named .jsonl, .json or .jsonl.gz"
	case err == nil && !info.Mode().IsRegular():
		return "is not a plain file" // Nobody will write to a pipe that was not asked for.
	}
	return ""
}

// holdsResults guesses, from its name or its start, whether a file or anything in a folder has results.
func holdsResults(path string) (found bool) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path += "/"
	}
	// What cannot be looked at was not going to be read either.
	_ = filepath.WalkDir(path, func(name string, _ fs.DirEntry, _ error) error {
		found = resultsName.MatchString(filepath.Base(name)) || resultsText.Match(unpackedStartOf(name))
		if found {
			return filepath.SkipAll
		}
		return nil
	})
	return found
}

// unpackedStartOf gives the start of a file, or of what gzip compressed in it. It gives more
// of the latter, since the results in an archive may come after other files.
func unpackedStartOf(path string) []byte {
	const mostUnpacked = 256 << 10
	start := startOf(path, 4<<10)
	if !bytes.HasPrefix(start, []byte(gzipMagic)) {
		return start
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(startOf(path, mostUnpacked)))
	if err != nil {
		return nil
	}
	start, _ = io.ReadAll(io.LimitReader(unpacked, mostUnpacked)) // A stream that is cut short still has a start.
	return start
}

// startOf gives up to so many bytes of a plain file, and none of anything else.
func startOf(path string, most int64) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, most))
	return start
}

// CheckStore says why a record that Append added to a file could not be read back.
// It goes by the first 16 MiB, so that a large store does not hold up every launch.
func CheckStore(path string) error {
	const probe = `{"schema":1,"mode":"probe","status":"ok"}`
	start := startOf(path, 16<<20)
	switch {
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return errors.New("it is compressed")
	case bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")):
		return errors.New("it is in UTF-16")
	}
	_, _, err := readStream(path, io.MultiReader(bytes.NewReader(start), strings.NewReader("\n"+probe)))
	return err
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
		warnings = append(warnings, fmt.Sprintf("%s: skipped %s that an earlier file holds too", path, lists.Count(copies, "record")))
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
