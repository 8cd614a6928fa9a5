// Package figures reads records of any mode in one way: which case a record is
// of, and what it timed. The formats, the comparison and the page all start here.
package figures

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"epbench/internal/config"
	"epbench/report"
)

// A Setting is one fact about a case. Its value is empty if it was not set.
type Setting struct{ Name, Value string }

// Shown is the value for a reader, who needs a word for one that is not set.
func (s Setting) Shown() string { return cmp.Or(s.Value, impliedValues[s.Name], "unset") }

// impliedValues are what an absent field stands for. Such fields came after the
// first release, and are absent by default so that its records still match.
var impliedValues = map[string]string{"engine": "builtin", "expert_map": "contiguous", "redundant_experts": "0"}

// Config lists the fields of a record's configuration, but for env, under their names in JSON.
// A new field thus reaches matching and every format with no code here.
func Config(r *report.Record) []Setting { return settingsOf(&r.Config, configFields) }

// A field is one of a struct, as JSON has it.
type field struct {
	name     string
	index    []int
	optional bool
}

var (
	configFields = fieldsOf[report.Config]("env")
	// Left out are what is listed another way, and prose that only explains another field.
	systemFields = fieldsOf[report.System]("libraries", "settings", "engine", "why_staged", "nixl_backend_evidence")
	worldFields  = fieldsOf[report.World]("slurm_job", "why_no_mpi")
)

func fieldsOf[T any](except ...string) (fields []field) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" && !slices.Contains(except, name) {
			fields = append(fields, field{name, f.Index, options != ""})
		}
	}
	return fields
}

func settingsOf(pointer any, fields []field) []Setting {
	whole, settings := reflect.ValueOf(pointer).Elem(), make([]Setting, len(fields))
	for i, field := range fields {
		settings[i].Name = field.name
		if value := whole.FieldByIndex(field.index); !field.optional || !value.IsZero() {
			settings[i].Value = spell(value)
		}
	}
	return settings
}

// spell gives a value as its flag would take it.
func spell(value reflect.Value) string {
	switch value.Kind() {
	case reflect.String:
		return value.String()
	case reflect.Bool:
		return strconv.FormatBool(value.Bool())
	case reflect.Int:
		return strconv.FormatInt(value.Int(), 10)
	case reflect.Slice:
		if kind := value.Type().Elem().Kind(); kind != reflect.Slice && kind != reflect.Struct {
			items := make([]string, value.Len())
			for i := range items {
				items[i] = spell(value.Index(i))
			}
			return strings.Join(items, ",")
		}
		fallthrough
	case reflect.Struct, reflect.Map, reflect.Pointer:
		text, _ := json.Marshal(value.Interface()) // it is part of a record
		return string(text)
	}
	return fmt.Sprint(value)
}

// Request is what was asked for, which even a failed record knows.
func Request(r *report.Record) []Setting {
	// A model is a label for other fields, and a trace or a map is known by its digest, wherever its file is.
	asked := slices.DeleteFunc(Config(r), func(s Setting) bool { return s.Name == "seed" || s.Name == "inject" || s.Name == "model" })
	if r.Config.TraceDigest != "" {
		asked[slices.IndexFunc(asked, func(s Setting) bool { return s.Name == "routing" })].Value = "trace"
	}
	if r.Config.ExpertMapDigest != "" {
		asked[slices.IndexFunc(asked, func(s Setting) bool { return s.Name == "expert_map" })].Value = "file"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Config.Env)) {
		asked = append(asked, Setting{config.EnvPrefix + name, cmp.Or(r.Config.Env[name], `""`)})
	}
	return slices.Concat([]Setting{{"mode", r.Mode}}, asked,
		[]Setting{{"ranks", strconv.Itoa(r.World.Ranks)}, {"nodes", strconv.Itoa(r.World.Nodes)}})
}

// platform is what it ran on. Drivers, libraries and hosts are left out, since
// their changes are what a comparison is there to judge.
func platform(r *report.Record) []Setting {
	flag := func(on bool) string {
		if on {
			return "true"
		}
		return ""
	}
	return []Setting{
		{"nixl_backend", r.System.NIXLBackend}, {"cpu", r.System.CPU},
		{"gpu", strings.Join(OfGPUs(r, func(g *report.GPU) string { return g.Model }), "+")},
		{"emulated", flag(r.System.Emulated)}, {"degraded", flag(slices.ContainsFunc(r.Degraded, splitsCase))},
	}
}

// LostTime is in the reason of a record that is degraded because other processes had its ranks' CPUs.
const LostTime = "of the time to other processes"

// NeedlessStaging is in the reason of a record that is degraded because it went through host memory.
const NeedlessStaging = "although the hardware has GPUDirect"

// splitsCase says whether a reason for being degraded puts the record in a separate case. Lost CPU time
// does not, because it varies between the repeats of one case. Staging does not, so that a run which falls
// back to it is judged slower, and so that older baselines without the mark still match.
func splitsCase(reason string) bool {
	return !strings.Contains(reason, LostTime) && !strings.Contains(reason, NeedlessStaging)
}

// Contended says whether a record is degraded by LostTime.
func Contended(r *report.Record) bool {
	return slices.ContainsFunc(r.Degraded, func(reason string) bool { return strings.Contains(reason, LostTime) })
}

// Circumstances are what may differ between two records of one case, and might
// explain a change. A name comes once for each of its values.
func Circumstances(r *report.Record) []Setting {
	// Older records have no count of queue pairs, and used one on each path. This is not in impliedValues,
	// because an absent queue_pairs in the configuration means one for each link of a bond.
	system := r.System
	if system.QueuePairs == 1 {
		system.QueuePairs = 0
	}
	facts := slices.Concat(settingsOf(&system, systemFields), settingsOf(&r.World, worldFields), []Setting{
		{"epbench", r.Version + " (" + r.Commit + ")"}, {"inject", r.Config.Inject}, {"seed", strconv.FormatUint(r.Config.Seed, 10)},
	})
	for _, host := range Hosts(r) {
		facts = append(facts, Setting{"hosts", host})
	}
	for name, library := range r.System.Libraries {
		facts = append(facts, Setting{name + " library's path", library.Path})
	}
	return append(facts, Software(r)...)
}

// Software is the versions and the tuning variables that a record was measured with, in no order.
func Software(r *report.Record) (facts []Setting) {
	// The built-in engine's version is epbench's own.
	if engine := r.System.Engine; engine != nil && r.Config.Engine != "" {
		facts = append(facts, Setting{engine.Name + " engine", engine.Version})
	}
	for _, driver := range OfGPUs(r, func(g *report.GPU) string { return g.Driver }) {
		facts = append(facts, Setting{"driver", driver})
	}
	for name, library := range r.System.Libraries {
		facts = append(facts, Setting{name + " library", library.Version})
	}
	for name, value := range r.System.Settings {
		if name != "NIXL_ETCD_NAMESPACE" { // Every launch has its own.
			facts = append(facts, Setting{name, value})
		}
	}
	return facts
}

// Values gives, for each name among the records' facts, its distinct values in order.
func Values(records []*report.Record, facts func(*report.Record) []Setting) map[string][]string {
	seen := map[Setting]bool{}
	values := map[string][]string{}
	for _, r := range records {
		for _, s := range facts(r) {
			if s.Value != "" && !seen[s] {
				seen[s] = true
				values[s.Name] = append(values[s.Name], s.Value)
			}
		}
	}
	for _, list := range values {
		slices.Sort(list)
	}
	return values
}

// Labels are the model's name and the user's labels, which describe a record but do not identify its case.
func Labels(r *report.Record) (labels []Setting) {
	for name, value := range r.Labels {
		labels = append(labels, Setting{name, cmp.Or(value, `""`)})
	}
	if r.Config.Model != "" {
		labels = append(labels, Setting{"model", r.Config.Model})
	}
	return labels
}

// About spells the records' Labels, as "model=deepseek-v3 site=a,b".
func About(records []*report.Record) string {
	values := Values(records, Labels)
	var words []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		words = append(words, name+"="+strings.Join(values[name], ","))
	}
	return strings.Join(words, " ")
}

// Hosts are the records' hosts, each once, in the order of their ranks.
func Hosts(records ...*report.Record) (hosts []string) {
	seen := map[string]bool{}
	for _, r := range records {
		for _, rank := range r.Ranks {
			if !seen[rank.Host] {
				seen[rank.Host] = true
				hosts = append(hosts, rank.Host)
			}
		}
	}
	return hosts
}

// OfGPUs gives the distinct values of a fact about a record's GPUs, sorted.
func OfGPUs(r *report.Record, fact func(*report.GPU) string) (values []string) {
	for _, rank := range r.Ranks {
		if rank.GPUInfo != nil {
			values = append(values, fact(rank.GPUInfo))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
