package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"epbench/internal/config"
	"epbench/internal/job/tcp"
	"epbench/mpi"
)

// joiningFlags are taken by every command that runs on all nodes.
func joiningFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "world-size", Usage: "with no launcher: the number of nodes; also WORLD_SIZE"},
		&cli.StringFlag{Name: "rank", Usage: "with no launcher: this node's number, from 0; also RANK or JOB_COMPLETION_INDEX"},
		&cli.StringFlag{Name: "master-addr", Usage: "node 0's address, as HOST or HOST:PORT; also MASTER_ADDR and MASTER_PORT"},
		&cli.StringFlag{Name: "join-timeout", Usage: "longest wait for the other nodes to start", DefaultText: "10m in a Kubernetes Indexed Job, else --timeout"},
		&cli.StringFlag{Name: "sysfs", Usage: "read this folder instead of /sys", DefaultText: defaultSysfs},
	}
}

const (
	defaultSysfs = "/sys"
	// indexVariable is a pod's number in a Kubernetes Indexed Job.
	indexVariable = "JOB_COMPLETION_INDEX"
	// podJoinTimeout allows for a node that must first pull the image.
	podJoinTimeout = 10 * time.Minute
)

// defaultJoinTimeout is --join-timeout where that is not given.
func defaultJoinTimeout(timeout time.Duration) time.Duration {
	if os.Getenv(indexVariable) != "" {
		return max(timeout, podJoinTimeout)
	}
	return timeout
}

// readRendezvous returns nil unless the user says where the tasks connect.
func readRendezvous(c *cli.Context, launch mpi.Launch) (*tcp.Rendezvous, error) {
	// PyTorch's variables are often left set, so they give way to a launcher.
	look := func(flag, variable string) setting {
		s := lookUp(c, flag, "")
		if value := os.Getenv(variable); s.source == fromDefault && launch.Name == "none" && value != "" {
			s = setting{variable, value, fromConvention}
		}
		return s
	}
	size, rank, address := look("world-size", "WORLD_SIZE"), look("rank", "RANK"), look("master-addr", "MASTER_ADDR")
	if rank.source == fromDefault {
		rank = look("rank", indexVariable)
	}

	tasks, task := launch.Tasks, launch.Task
	var err error
	if size.source != fromDefault {
		if tasks, err = parse(size, whole(1, config.MaxRanks)); err != nil {
			return nil, err
		}
	}
	if launch.Tasks == 0 { // it numbers its tasks, and leaves the count to the user
		launch.Tasks = tasks
	}
	if rank.source > fromConvention || rank.source == fromConvention && tasks > 1 {
		if task, err = parse(rank, whole(0, max(tasks-1, 0))); err != nil {
			return nil, fmt.Errorf("%w, below --world-size", err)
		}
	}
	byHand := launch.Tasks == 1 && tasks > 1
	switch {
	case !byHand && (tasks != launch.Tasks || task != launch.Task):
		return nil, fmt.Errorf("--world-size and --rank do not fit the launcher's %d tasks; leave them out", launch.Tasks)
	case byHand && (rank.source == fromDefault || address.source == fromDefault):
		return nil, fmt.Errorf("%v needs --rank and --master-addr too", size)
	case tasks == 1 && address.source > fromConvention && size.source == fromDefault && launch.Name == "none":
		return nil, fmt.Errorf("%v needs --world-size and --rank too", address)
	case tasks == 1 || address.source == fromDefault:
		return nil, nil
	}
	port := os.Getenv("MASTER_PORT")
	if launch.Name == "torchrun" { // whose agent listens there
		port = ""
	}
	rendezvous, err := tcp.Manual(task, tasks, address.value, port)
	return &rendezvous, err
}
