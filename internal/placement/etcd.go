package placement

import (
	"cmp"
	"os"
	"strings"
	"time"

	"epbench/internal/etcd"
	"epbench/internal/job"
	"epbench/nixl"
)

// reachEtcd makes sure that etcd answers every task, and gives the run a key prefix.
func (c *Cluster) reachEtcd(timeout time.Duration) (*nixl.Etcd, error) {
	if c.etcd != nil {
		return c.etcd, nil
	}
	first := c.Tasks[0].Name
	if c.Nodes == 1 {
		first = "127.0.0.1" // a stock etcd listens only on loopback
	}
	e := &nixl.Etcd{
		Endpoints: etcd.Endpoints(first),
		Prefix:    strings.TrimRight(cmp.Or(os.Getenv("NIXL_ETCD_NAMESPACE"), "/epbench"), "/") + "/" + c.Tasks[0].Nonce,
		// This expires before the job would report the waiting rank as hung.
		Timeout: timeout / 2,
	}
	var problem string
	if err := etcd.Check(e.Endpoints, e.Prefix, min(e.Timeout, etcdAllowance)); err != nil {
		problem = err.Error()
	}
	problems, err := job.Allgather(c.Task, problem)
	if err == nil {
		err = c.Task.FirstProblem(problems)
	}
	if err != nil {
		return nil, err
	}
	c.etcd = e
	job.OnSignal(func() { _ = c.ClearEtcd() })
	return e, nil
}

// etcdAllowance bounds a task's own requests, during which it answers no other task.
const etcdAllowance = 5 * time.Second

// ClearEtcd removes the run's keys, since ranks that were killed could not.
func (c *Cluster) ClearEtcd() error {
	if c.etcd == nil || !c.Task.Reports() {
		return nil
	}
	return etcd.Remove(c.etcd.Endpoints, c.etcd.Prefix, min(c.etcd.Timeout/4, etcdAllowance))
}
