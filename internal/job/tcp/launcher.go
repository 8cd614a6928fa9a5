package tcp

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"epbench/mpi"
)

// A launcher's job draws candidatePorts from a range below Linux's ephemeral
// ports, Kubernetes' node ports and DefaultPort.
const (
	firstPort      = 20000
	portRange      = 7000
	candidatePorts = 8
	portStride     = portRange / candidatePorts // a program often holds a run of ports
)

// FromLauncher returns the rendezvous of the tasks that srun or torchrun started, or
// that mpirun started on this one node. Only under torchrun does it read MASTER_ADDR.
func FromLauncher(task, tasks int) (Rendezvous, error) {
	launch, err := mpi.Detect()
	if err != nil {
		return Rendezvous{}, err
	}
	if task < 0 || task >= tasks || tasks > maxTasks {
		return Rendezvous{}, errors.New("the launcher does not say how many tasks there are; pass their number as --world-size, and --master-addr")
	}
	r := Rendezvous{Task: task, Tasks: tasks, Host: loopback, Token: os.Getenv(tokenVariable)}
	switch {
	case tasks == 1:
	case launch.Name == "slurm":
		err = r.readSlurmStep()
	case launch.Name == "torchrun":
		err = r.readTorchrun()
	default:
		r.Job, err = localJob(launch.Name, tasks)
	}
	if err != nil {
		return Rendezvous{}, err
	}
	r.Ports = portsOf(r.Job)
	return r, nil
}

func portsOf(job string) []int {
	digest := sha256.Sum256([]byte(job))
	start := int(binary.BigEndian.Uint32(digest[:]) % portRange)
	ports := make([]int, candidatePorts)
	for i := range ports {
		ports[i] = firstPort + (start+i*portStride)%portRange
	}
	return ports
}

// localJob identifies an mpirun's job, if all of it is on this node. Neither
// mpirun tells a task where task 0 is.
func localJob(launcher string, tasks int) (string, error) {
	var localTasks, id string
	switch launcher {
	case "openmpi":
		localTasks = os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE")
		// Open MPI 4's namespace has only 16 bits that vary; the daemon's port settles it.
		id = os.Getenv("PMIX_NAMESPACE") + os.Getenv("PMIX_SERVER_URI2")
	case "hydra":
		localTasks, id = os.Getenv("MPI_LOCALNRANKS"), hydraProxy()
	}
	if localTasks != strconv.Itoa(tasks) || id == "" {
		return "", errors.New("without MPI the tasks cannot tell where task 0 runs; pass --master-addr with the name of its node")
	}
	return launcher + " " + id, nil
}

// hydraProxy identifies the process that started this node's tasks. It need not
// be their parent, since a wrapper script may stand between.
func hydraProxy() string {
	if port := os.Getenv("PMI_PORT"); port != "" {
		return port
	}
	socket, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err != nil {
		return ""
	}
	proxy, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || proxy.Pid == 0 {
		return ""
	}
	// Containers may share a network, but not their process numbers.
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return fmt.Sprint(namespace, proxy.Pid)
}
