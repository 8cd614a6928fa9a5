package placement

import (
	"fmt"

	"epbench/internal/config"
	"epbench/internal/job"
)

// Surveys keeps a Cluster for each combination of the flags that a survey and its
// trials depend on, since a sweep can vary them.
type Surveys struct {
	task     *job.Task
	sysfs    string
	clusters map[string]*Cluster
	latest   *Cluster
}

// NewSurveys returns an empty cache. Sysfs is the root of this task's sysfs tree.
func NewSurveys(task *job.Task, sysfs string) *Surveys {
	return &Surveys{task: task, sysfs: sysfs, clusters: map[string]*Cluster{}}
}

// Cluster returns the cluster as a case sees it. All tasks call it together. If the survey fails, it returns the error
// together with the latest cluster, if there is one.
func (s *Surveys) Cluster(asked config.Case) (*Cluster, error) {
	key := fmt.Sprint(asked.Device == config.DeviceCPU, asked.NICs, asked.DiscoverNICs, asked.NIXLBackend, asked.Env)
	c := s.clusters[key]
	if c == nil {
		var err error
		if c, err = survey(s.task, asked, s.sysfs); err != nil {
			return s.latest, err
		}
		s.clusters[key] = c
	}
	if c != s.latest && c.etcd != nil {
		job.OnSignal(func() { _ = c.ClearEtcd() })
	}
	s.latest = c
	return c, nil
}
