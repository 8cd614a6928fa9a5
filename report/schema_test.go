package report

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	schemaFile = "../docs/record.schema.json"
	// schemaOneFile holds real records of the first release. It must never change.
	schemaOneFile = "testdata/schema1.jsonl"
)

var update = flag.Bool("update", false, "write "+schemaFile+" from the Go types")

// promised are the fields that every record of this schema has. Those added
// since cannot be required, or older records would no longer fit.
var promised = map[string]string{
	"":         "schema mode status time version commit command repeat config world system degraded verified ranks straggler warnings",
	"config":   "tokens hidden topk experts dtype protocol routing device transport iters",
	"world":    "ranks nodes launcher",
	"system":   "simd emulated nixl_backend initiator",
	"verified": "checked wrong",
	"ranks":    "rank host pid gpu mean_us p50_us recv_rows",
	"paths":    "from to hops device size status gbit_per_s",
	"phases":   "active killed verified",
}

func recordSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	summary, err := jsonschema.For[Summary](nil)
	if err != nil {
		t.Fatal(err)
	}
	summary.AdditionalProperties = nil
	reference := &jsonschema.Schema{Type: "object", Ref: "#/$defs/summary"}
	s, err := jsonschema.For[Record](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[Summary](): reference}})
	if err != nil {
		t.Fatal(err)
	}
	loosen(s, "")
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", fmt.Sprint("An epbench record, schema ", Schema)
	s.Description = "One measurement of one case. measurements.md says what each field means. Later versions may add fields."
	s.Defs = map[string]*jsonschema.Schema{"summary": summary}
	s.Properties["schema"].Const = new(any(Schema))
	s.Properties["status"].Enum = []any{StatusOK, StatusWrong, StatusFailed}
	s.Properties["time"].Format = "date-time"
	s.If = &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"status": {Const: new(any(StatusOK))}}}
	s.Else = &jsonschema.Schema{Required: []string{"error"}}
	return s
}

// loosen allows fields that are yet to come, and requires only those promised.
func loosen(s *jsonschema.Schema, path string) {
	switch {
	case s.Items != nil:
		loosen(s.Items, path)
	case s.Properties != nil:
		s.AdditionalProperties, s.Required = nil, strings.Fields(promised[path])
		for name, property := range s.Properties {
			loosen(property, strings.TrimPrefix(path+"."+name, "."))
		}
	case s.AdditionalProperties != nil: // a map, which Go writes as null when it is nil
		s.Type, s.Types = "", []string{"null", "object"}
		loosen(s.AdditionalProperties, path+".*")
	}
}

func TestSchemaIsCurrent(t *testing.T) {
	want, err := json.MarshalIndent(recordSchema(t), "", "  ")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile(schemaFile, want, 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(schemaFile); string(got) != string(want) {
		t.Error("the published schema is out of date; run: go test ./report -run SchemaIsCurrent -update")
	}
}

// A field that is renamed, dropped or given another type fails this.
func TestSchemaOneIsReadWhole(t *testing.T) {
	text, err := os.ReadFile(schemaOneFile)
	if err != nil {
		t.Fatal(err)
	}
	records, warnings, err := Read(schemaOneFile)
	lines := slices.Collect(strings.Lines(string(text)))
	if err != nil || warnings != nil || len(records) != len(lines) || len(lines) == 0 {
		t.Fatalf("%d records of %d: %q, %v", len(records), len(lines), warnings, err)
	}
	for i, line := range lines {
		var again strings.Builder
		var stored, kept any
		if err := WriteJSON(&again, records[i]); err != nil || json.Unmarshal([]byte(line), &stored) != nil || json.Unmarshal([]byte(again.String()), &kept) != nil {
			t.Fatalf("line %d does not go round: %v", i+1, err)
		}
		wantKept(t, fmt.Sprint("line ", i+1), stored, kept)
	}
}

// wantKept allows new fields, and no other change.
func wantKept(t *testing.T, path string, stored, kept any) {
	t.Helper()
	switch before := stored.(type) {
	case map[string]any:
		after, _ := kept.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(before)) {
			if _, has := after[key]; !has {
				t.Errorf("%s.%s is lost", path, key)
				continue
			}
			wantKept(t, path+"."+key, before[key], after[key])
		}
		return
	case []any:
		if after, isList := kept.([]any); isList && len(after) == len(before) {
			for i := range before {
				wantKept(t, fmt.Sprintf("%s[%d]", path, i), before[i], after[i])
			}
			return
		}
	}
	if !reflect.DeepEqual(stored, kept) {
		t.Errorf("%s was %v, and reads as %v", path, stored, kept)
	}
}
