package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"epbench/bench"
	"epbench/internal/config"
	"epbench/internal/figures"
	"epbench/internal/formats"
	"epbench/internal/job"
	"epbench/internal/lists"
	"epbench/internal/workload"
	"epbench/report"
)

// A history is a run's id, and what it has stored. Task 0 tells the others.
type history struct {
	Run     string
	Stored  config.Stored
	records []*report.Record
}

func runID(value string) (string, error) {
	const longest = 128
	value = strings.TrimSpace(value)
	if len(value) > longest || strings.ContainsFunc(value, unicode.IsControl) {
		return "", fmt.Errorf("must be one line of at most %d bytes", longest)
	}
	return value, nil
}

// loadHistory names the run, and finds its records if it is being resumed, and its baseline if it has one.
func (m *measureRequest) loadHistory() (h history, err error) {
	h.Run, h.Stored = m.out.run, config.Stored{}
	if m.resume {
		if h.records, err = m.out.readStore(); err != nil {
			return h, err
		}
	}
	if h.Run == "" {
		h.Run = lastRunOf(m.cases, h.records)
		if h.Run == "" && len(h.records) > 0 {
			printWarnings([]string{"--resume: no stored record has the flags of any of these cases, so a new run starts"})
		}
	}
	if h.Run == "" {
		h.Run = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	}
	h.records = slices.DeleteFunc(h.records, func(r *report.Record) bool { return r.Run != h.Run })
	for _, r := range h.records {
		h.Stored[config.Measurement{Case: r.Case, Repeat: r.Repeat}]++
	}
	if m.gate != nil {
		m.out.stored = func(r *report.Record) { m.gate.after = append(m.gate.after, r) }
		return h, m.gate.load(h, m.out.files)
	}
	return h, nil
}

// lastRunOf finds the latest run of these cases, ignoring other sweeps that share the store.
func lastRunOf(cases []config.Case, records []*report.Record) string {
	names := map[string]bool{}
	for _, c := range cases {
		names[c.Name()] = true
	}
	for _, r := range slices.Backward(records) {
		if names[r.Case] {
			return r.Run
		}
	}
	return ""
}

// fitsJob keeps one run from mixing jobs of different sizes.
func (h history) fitsJob(tasks int) error {
	for _, r := range h.records {
		if r.World.Tasks != tasks {
			return fmt.Errorf("--resume: run %s had %s, and this job has %d; launch it as before, or leave out --resume",
				h.Run, lists.Count(r.World.Tasks, "task"), tasks)
		}
	}
	return nil
}

var errCannotResume = errors.New("--resume")

// checkUnchanged refuses to go on with a run whose flags now mean something else, as when a model's
// or a trace's file was edited, or the job has other GPUs. All tasks call it together.
func (m *measureRequest) checkUnchanged(task *job.Task, past history) error {
	if len(past.Stored) == 0 {
		return nil
	}
	begun := slices.DeleteFunc(slices.Clone(m.cases), func(c config.Case) bool {
		return past.Stored[config.Measurement{Case: c.Name()}] == 0
	})
	planned := bench.Preview(task, begun, m.sysfs)
	if task.Broken() {
		return errors.New("the job failed while it checked the stored cases")
	}
	changes, err := job.Allgather(task, firstChange(past.records, planned))
	if err == nil && changes[0] != "" {
		err = fmt.Errorf("%w: run %s measured %s; undo that change, or leave out --resume", errCannotResume, past.Run, changes[0])
	}
	return err
}

// firstChange names a stored case that would now be measured differently, and how. It is empty if there is none.
func firstChange(stored []*report.Record, planned map[string]*report.Record) string {
	layersOf := map[string]int{} // by model, so that each config is read once
	for _, r := range stored {
		if planned[r.Case] == nil || r.Status == report.StatusFailed { // which may never have been resolved
			continue
		}
		now := figures.Request(planned[r.Case])
		var changes []string
		for i, was := range figures.Request(r) {
			if i < len(now) && now[i] != was {
				changes = append(changes, fmt.Sprintf("%s=%s (now %s)", was.Name, was.Shown(), now[i].Shown()))
			}
		}
		// The layers are no part of a case's identity, and only a record with a forward time has them.
		if r.MoELayers > 0 {
			model := planned[r.Case].Config.Model
			if _, known := layersOf[model]; !known {
				layersOf[model] = countMoELayers(model)
			}
			if layersOf[model] != r.MoELayers {
				changes = append(changes, fmt.Sprintf("moe_layers=%d (now %d)", r.MoELayers, layersOf[model]))
			}
		}
		if changes != nil {
			return fmt.Sprintf("the case %q with %s", r.Case, strings.Join(changes, ", "))
		}
	}
	return ""
}

// countMoELayers returns the number of MoE layers of a preset or a config, or 0 if it is not known.
func countMoELayers(name string) int {
	model, isPreset := workload.Preset(name)
	if !isPreset {
		model, _ = workload.ReadModel(name) // A config that cannot be read gives no layers.
	}
	return len(model.MoELayers)
}

// readStore reads the first .jsonl output, which need not exist yet.
func (o *output) readStore() ([]*report.Record, error) {
	i := slices.IndexFunc(o.files, func(file setting) bool { return formats.IsStore(file.value) })
	if i < 0 {
		return nil, errors.New("--resume needs the --output=FILE.jsonl that holds the run's records")
	}
	switch info, err := os.Stat(o.files[i].value); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !info.Mode().IsRegular():
		return nil, fmt.Errorf("--resume cannot read records back from %v, which is not a plain file", o.files[i])
	}
	return readRecords(o.files[i].value)
}
