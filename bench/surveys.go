package bench

import (
	"fmt"

	"epbench/internal/config"
	"epbench/internal/job"
)

// surveys are the cluster as cases see it, since a sweep can vary the flags
// that a survey and its trials depend on.
type surveys struct {
	task     *job.Task
	sysfs    string
	clusters map[string]*cluster
	latest   *cluster
}

// plan is called by all tasks together.
func (s *surveys) plan(wanted config.Case) (*plan, error) {
	s.task.SetTimeout(wanted.Timeout)
	c, err := s.clusterFor(wanted)
	if err != nil {
		return nil, err
	}
	return c.plan(wanted)
}

func (s *surveys) clusterFor(wanted config.Case) (c *cluster, err error) {
	key := fmt.Sprint(wanted.Device == config.DeviceCPU, wanted.NICs, wanted.DiscoverNICs, wanted.NIXLBackend)
	if c = s.clusters[key]; c == nil {
		if c, err = survey(s.task, wanted, s.sysfs); err != nil {
			return nil, err
		}
		s.clusters[key] = c
	}
	if c != s.latest && c.etcd != nil {
		job.OnSignal(func() { _ = c.clearEtcd() })
	}
	s.latest = c
	return c, nil
}

func newSurveys(task *job.Task, sysfs string) *surveys {
	return &surveys{task: task, sysfs: sysfs, clusters: map[string]*cluster{}}
}
