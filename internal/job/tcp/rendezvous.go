package tcp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	// DefaultPort is where tasks started by hand connect. It is not PyTorch's
	// 29500, which a training job on the same node may hold.
	DefaultPort = 29540

	defaultTimeout = time.Minute
	maxTasks       = 1 << 20
	tokenVariable  = "EPBENCH_TOKEN"
	loopback       = "127.0.0.1"
)

// A Rendezvous says who this task is, and where it connects to the others.
type Rendezvous struct {
	// Task is this task's index among Tasks.
	Task, Tasks int
	// Host is where task 0 runs. Task 0 listens on every address, unless
	// Host is localhost or a loopback address.
	Host string
	// Ports are the candidates. Task 0 takes the first that is free, and
	// workers try them all.
	Ports []int
	// Job tells this job from others, and Token is its secret. Either may be empty.
	Job, Token string
	// Timeout bounds joining, and a Finalize that makes no progress. Zero is a minute.
	Timeout time.Duration
	// Names holds each task's host, for errors. It may be nil.
	Names []string

	// otherHosts are searched as well, where the launcher does not say which
	// of the job's nodes has task 0.
	otherHosts []string
	// listenOnAll holds whatever Host is, since torchrun's first node may be told
	// "localhost" while the others are told its name.
	listenOnAll bool
}

// Manual returns the rendezvous of tasks started by hand. The address is a host,
// with or without a port. The port is the value of MASTER_PORT; one in the
// address overrides it, and with neither it is [DefaultPort].
func Manual(task, tasks int, address, port string) (Rendezvous, error) {
	switch {
	case tasks < 1 || tasks > maxTasks:
		return Rendezvous{}, fmt.Errorf("--world-size is %d; give the number of nodes, from 1 to %d", tasks, maxTasks)
	case task < 0 || task >= tasks:
		return Rendezvous{}, fmt.Errorf("--rank is %d; with --world-size=%d give one from 0 to %d", task, tasks, tasks-1)
	case address == "" && tasks > 1:
		return Rendezvous{}, errors.New("--master-addr is missing; give the address of the node with --rank=0")
	case address == "":
		address = loopback
	}
	host, ownPort, ok := splitAddress(address)
	if !ok {
		return Rendezvous{}, fmt.Errorf("--master-addr is %q; give HOST, HOST:PORT or [IPV6]:PORT", address)
	}
	source := "MASTER_PORT"
	if ownPort != "" {
		source, port = "the port in --master-addr", ownPort
	}
	number := DefaultPort
	if port != "" {
		parsed, err := strconv.ParseUint(port, 10, 16)
		if err != nil || parsed == 0 {
			return Rendezvous{}, fmt.Errorf("%s is %q; give a number from 1 to 65535", source, port)
		}
		number = int(parsed)
	}
	return Rendezvous{Task: task, Tasks: tasks, Host: host, Ports: []int{number}, Token: os.Getenv(tokenVariable)}, nil
}

func splitAddress(address string) (host, port string, ok bool) {
	if isIP(address) {
		return address, "", true
	}
	if strings.HasSuffix(address, "]") || !strings.Contains(address, ":") {
		host, _, err := net.SplitHostPort(address + ":")
		return host, "", err == nil && isHost(host)
	}
	host, port, err := net.SplitHostPort(address)
	return host, port, err == nil && isHost(host) && port != ""
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isHost(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-._"
	return isIP(text) || text != "" && strings.Trim(strings.ToLower(text), allowed) == ""
}

// Join connects to the other tasks, and returns once all have joined. They may start
// in any order. A worker that task 0 has admitted waits as long as task 0
// does, so as to learn who is missing.
func Join(r Rendezvous) (*Link, error) {
	if r.Timeout <= 0 {
		r.Timeout = defaultTimeout
	}
	switch {
	case r.Task < 0 || r.Task >= r.Tasks || r.Tasks > maxTasks:
		return nil, fmt.Errorf("there is no task %d in a job of %d", r.Task, r.Tasks)
	case r.Tasks == 1:
		return newLink(r, "", nil), nil
	case r.Host == "" || len(r.Ports) == 0:
		return nil, errors.New("the tasks have no address to connect to; pass --master-addr")
	case r.Task == 0:
		return joinAsLeader(r)
	}
	return joinAsWorker(r)
}

// name returns "task 3 (n2)", or as much of it as is known.
func (r Rendezvous) name(task int) string {
	if task < len(r.Names) && r.Names[task] != "" {
		return fmt.Sprintf("task %d (%s)", task, r.Names[task])
	}
	return fmt.Sprintf("task %d", task)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
