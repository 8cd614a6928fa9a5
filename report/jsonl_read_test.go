package report

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// numbered is a record with text that looks like the start of another.
func numbered(repeat int) *Record {
	return sample(func(r *Record) { r.Repeat, r.Error, r.Samples = repeat, `é {"schema":1}`, []float64{1.5, 2} })
}

func lineFor(t testing.TB, repeat int) string {
	t.Helper()
	var line strings.Builder
	if err := WriteJSON(&line, numbered(repeat)); err != nil {
		t.Fatal(err)
	}
	return line.String()
}

func save(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantRead checks for whole records with these numbers, and returns the warnings.
func wantRead(t *testing.T, path string, repeats ...int) string {
	t.Helper()
	var want []*Record
	for _, repeat := range repeats {
		want = append(want, numbered(repeat))
	}
	got, warnings, err := Read(path)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read %d records, not those numbered %v: %v, %q", len(got), repeats, err, warnings)
	}
	return strings.Join(warnings, "\n")
}

func TestReadTakesFilesAsPeopleSaveThem(t *testing.T) {
	a, b := lineFor(t, 0), lineFor(t, 1)
	indent := func(text string) string {
		var out bytes.Buffer
		if err := json.Indent(&out, []byte(text), "", "  "); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + b)
	for name, text := range map[string]string{
		"plain": a + b, "BOM": "\ufeff" + a + b, "UTF-16": wide, "CRLF": strings.ReplaceAll(a+b, "\n", "\r\n"),
		"blank lines": "\n" + a + " \t\n\n" + b + "\n", "no last newline": a + strings.TrimSpace(b), "joined": strings.TrimSpace(a) + b,
		"two with BOMs, joined": "\ufeff" + a + "\ufeff" + b,
		"list":                  "[" + a + "," + b + "]", "indented list": indent("[" + a + "," + b + "]"), "jq": indent(a) + indent(b),
	} {
		t.Run(name, func(t *testing.T) {
			if warnings := wantRead(t, save(t, t.TempDir(), "r.json", text), 0, 1); warnings != "" {
				t.Error(warnings)
			}
		})
	}
}

func TestATornLineCostsOnlyItself(t *testing.T) {
	whole, torn, folder := lineFor(t, 0), lineFor(t, 1), t.TempDir()
	for cut := 1; cut < len(torn)-1; cut++ {
		if _, err := decode([]byte(torn[:cut])); !errors.Is(err, errTorn) {
			t.Fatalf("cut at %d: %v", cut, err)
		}
	}
	for cut := 1; cut < len(torn)-1; cut += 197 {
		path := save(t, folder, "r.jsonl", whole+torn[:cut])
		if warnings := wantRead(t, path, 0); warnings != path+": line 2 is cut short or damaged, and was skipped" {
			t.Errorf("cut at %d: %q", cut, warnings)
		}
		if err := Append(path, numbered(2)); err != nil {
			t.Fatal(err)
		}
		wantRead(t, path, 0, 2)
		wantRead(t, save(t, folder, "by the shell.jsonl", torn[:cut]+whole), 0)
		wantRead(t, save(t, folder, "alone.jsonl", torn[:cut]))
	}
	// A crash can leave zeros where the data never reached the disk.
	wantRead(t, save(t, folder, "zeros.jsonl", whole+"\x00\x00\x00"+torn), 0, 1)
	wantRead(t, save(t, folder, "only zeros.jsonl", "\x00\x00\x00"))
}

func TestReadRefusesWhatIsNoAccident(t *testing.T) {
	good := lineFor(t, 0)
	for text, want := range map[string]string{
		good + `{"schema":2,"version":"3.0","mode":"e2e","status":"ok"}`: "line 2 has schema 2, from epbench 3.0, and this one reads up to schema 1",
		`{"schema":7,"config":"reshaped"}`:                               "line 1 has schema 7",
		good + `{"schema":1,"mode":"e2e","status":"ok","step_us":"a"}`:   "line 2 does not fit schema 1",
		good + `{"schema":1,"mode":"e2e","status":"fine"}`:               `line 2 has the status "fine"`,
		good + `{"verdict":"same"}`:                                      "line 2 is not an epbench record",
		gzipped(t, good)[:100]:                                           "compressed data is cut short",
		"mode,tokens\ne2e,4\n":                                           "holds no epbench records",
		"[\n" + good + ",\n" + good[:50]:                                 "from line 4 on is cut short",
	} {
		if _, _, err := Read(save(t, t.TempDir(), "r.jsonl", text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadAFolder(t *testing.T) {
	folder := t.TempDir()
	save(t, folder, "a.jsonl", lineFor(t, 0)+lineFor(t, 1))
	save(t, folder, "b/copy.json", "["+lineFor(t, 1)+","+lineFor(t, 2)+"]")
	save(t, folder, "c.JSONL", lineFor(t, 3))
	save(t, folder, "inventory.json", `{"n1":{"ports":{}}}`)
	save(t, folder, "notes.txt", lineFor(t, 8))
	save(t, folder, ".snapshot/a.jsonl", lineFor(t, 9))
	save(t, folder, "d.jsonl.gz", gzipped(t, lineFor(t, 4))+gzipped(t, lineFor(t, 5)))
	save(t, folder, "old.jsonl.zst", "\x28\xb5\x2f\xfd")
	save(t, folder, "README.md", "Nights of one cluster.")
	save(t, folder, ".git/HEAD", "ref: refs/heads/main")
	if err := os.Symlink("b", filepath.Join(folder, "linked")); err != nil {
		t.Fatal(err)
	}
	pinned := filepath.Join(t.TempDir(), "baseline")
	if err := os.Symlink(folder, pinned); err != nil {
		t.Fatal(err)
	}
	warnings := wantRead(t, pinned, 0, 1, 2, 3, 4, 5)
	if strings.Contains(warnings, "README") || strings.Contains(warnings, ".git") {
		t.Errorf("needless warnings: %s", warnings)
	}
	for _, want := range []string{"copy.json: skipped 1 record that an earlier file holds too", "inventory.json: holds no epbench records",
		"notes.txt, which looks like results", ".snapshot, which looks like results", "old.jsonl.zst, which", "linked, which looks like results but is a link"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("%q lacks %q", warnings, want)
		}
	}
}

func TestCompressedResultsUnderOtherNamesGetAWarning(t *testing.T) {
	const csv = "time,run,mode,status,tokens\n"
	// A tar file pads each header and member with zeros.
	earlierMember := strings.Repeat("a line of a log\n", 1000) + "\x00\x00"
	for name, text := range map[string]string{
		"night1.gz": lineFor(t, 1), "p.csv.gz": csv, "old.tgz": earlierMember + lineFor(t, 1), "tables.tgz": earlierMember + csv,
	} {
		folder := t.TempDir()
		save(t, folder, "a.jsonl", lineFor(t, 0))
		save(t, folder, name, gzipped(t, text))
		save(t, folder, "log.gz", gzipped(t, "Nights of one cluster."))
		save(t, folder, "torn.gz", gzipMagic)
		warnings := wantRead(t, folder, 0)
		if !strings.Contains(warnings, name+", which looks like results") || strings.Count(warnings, "skipped") != 1 {
			t.Errorf("%s: got the warnings %q", name, warnings)
		}
	}
}

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestCheckStoreForetellsWhetherARecordComesBack(t *testing.T) {
	good := lineFor(t, 0)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good)
	for name, text := range map[string]string{
		"empty": "", "plain": good, "torn": good + good[:50], "list": "[" + good + "]", "torn list": "[" + good, "UTF-16": wide,
		"gzip": gzipped(t, good), "other JSON": `{"step":1}`, "newer": `{"schema":2}`, "verdicts": good + `{"verdict":"same","mode":"e2e"}`,
	} {
		path := save(t, t.TempDir(), "r.jsonl", text)
		refusal := CheckStore(path)
		if err := Append(path, numbered(1)); err != nil {
			t.Fatal(err)
		}
		records, _, _ := Read(path)
		if cameBack := len(records) > 0 && records[len(records)-1].Repeat == 1; cameBack != (refusal == nil) {
			t.Errorf("%s: came back: %v, but the check says %v", name, cameBack, refusal)
		}
	}
}

// Whatever is taken for a record must be JSON, and mean what the standard decoder says.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(lineFor(f, 1)))
	f.Add([]byte(`{"schema":1,"mode":"control","status":"ok","later":[{"a":"\u00e9"},1e3],"control_ms":{"init":{"p50":1.5}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if len(text) == 0 {
			return
		}
		got, err := decode(text)
		if want := new(Record); err == nil && (json.Unmarshal(text, want) != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("%q reads as %+v", text, got)
		}
	})
}
