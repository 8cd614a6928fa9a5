package systest

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"epbench/internal/doctor"
	"epbench/internal/testenv"
)

var meetings atomic.Int32

// meetingPlace is a loopback address and a port. Each has an address to itself,
// so that no other test can take the port before task 0 does.
func meetingPlace() (host, port string) {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d", 1+pid/256%250, pid%256, meetings.Add(1)), "29555"
}

// A byHand starts the nodes of one job, with a rank on each.
type byHand struct {
	t       *testing.T
	address string
	size    int
}

func newByHand(t *testing.T, size int) byHand {
	return byHand{t, net.JoinHostPort(meetingPlace()), size}
}

func (h byHand) flags(rank int) string {
	return fmt.Sprintf("--world-size=%d --rank=%d --master-addr=%s", h.size, rank, h.address)
}

func (h byHand) start(c command, rank int, flags ...string) *job {
	h.t.Helper()
	return c.start(h.t, append([]string{small, brief, "--device=cpu --num-processes=1", h.flags(rank)}, flags...)...)
}

// call returns a connection to task 0, once it listens.
func (h byHand) call(lead *job) (conn net.Conn) {
	h.t.Helper()
	lead.until("task 0 to listen", func() bool {
		conn, _ = net.Dial("tcp", h.address)
		return conn != nil
	})
	h.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// wantJoined checks that a job went well, and that only task 0 spoke.
func wantJoined(t *testing.T, lead *job, workers ...*job) {
	t.Helper()
	r := only(t, lead.wantExit(0).records())
	checkFigures(t, r)
	equal(t, "joining", fmt.Sprint(r.World.Tasks, " over ", r.World.Join), fmt.Sprint(1+len(workers), " over tcp"))
	for _, worker := range workers {
		equal(t, "a worker's output", worker.wantExit(0).stdout()+worker.stderr(), "")
	}
}

func (j *job) untilRanks(n int) {
	j.t.Helper()
	j.until("the ranks to start", func() bool {
		return len(slices.DeleteFunc(j.processes(), func(p process) bool { return p.rank < 0 })) == n
	})
}

// doctorsNodes lists HOST:GPUS for each node of a doctor's report.
func (j *job) doctorsNodes() string {
	j.t.Helper()
	var r doctor.Report
	check(j.t, json.Unmarshal([]byte(j.wait().stdout()), &r))
	var nodes []string
	for _, node := range r.Nodes {
		nodes = append(nodes, fmt.Sprint(node.Host, ":", len(node.GPUs)))
	}
	return strings.Join(nodes, " ")
}

func pyTorchs(size, rank int, host, port string) command {
	return command{env: []string{fmt.Sprint("WORLD_SIZE=", size), fmt.Sprint("RANK=", rank), "MASTER_ADDR=" + host, "MASTER_PORT=" + port}}
}

func TestJoinWithWorkersFirst(t *testing.T) {
	t.Parallel()
	h := newByHand(t, 3)
	// Task 0 starts only once a worker has tried to connect.
	listener, err := net.Listen("tcp", h.address)
	check(t, err)
	two, one := h.start(alone, 2), h.start(alone, 1)
	check(t, listener.(*net.TCPListener).SetDeadline(one.deadline))
	conn, err := listener.Accept()
	check(t, err)
	check(t, conn.Close())
	check(t, listener.Close())
	wantJoined(t, h.start(alone, 0), one, two)
}

func TestJoinNodesWithGPUs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	if os.Geteuid() != 0 { // the stand-in NCCL cannot join two user namespaces
		testenv.Missing(t, "root, to name hosts")
	}
	host, port := meetingPlace()
	start := func(rank int, flags ...string) *job {
		c := pyTorchs(2, rank, host, port).onGPUs(t, "CUDA_VISIBLE_DEVICES=0,1")
		return c.within(unshare(t, "--uts", fmt.Sprint("hostname node", rank))...).start(t, flags...)
	}
	worker := start(1, small, brief)
	table := start(0, small, brief, "--format=table").wantExit(0).stdout()
	worker.wantExit(0)
	matches(t, table, `(?m)^# 4 ranks in 2 tasks on 2 nodes, launcher none, joined over TCP$`)
	matches(t, table, `shm\+nccl .* verified`)

	worker = start(1, "doctor --format=json")
	equal(t, "nodes and their GPUs", start(0, "doctor --format=json").doctorsNodes(), "node0:2 node1:2")
	equal(t, "the worker's output", worker.wait().stdout(), "")
}

func TestDoctorJoinsByFlags(t *testing.T) {
	t.Parallel()
	h := newByHand(t, 2)
	worker := alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=0").start(t, "doctor", h.flags(1))
	matches(t, alone.onGPUs(t, "CUDA_VISIBLE_DEVICES=1,2").start(t, "doctor --format=json", h.flags(0)).doctorsNodes(), `^\S+:3$`)
	equal(t, "the worker's output", worker.wait().stdout(), "")
}

func TestLauncherOverridesPyTorchsVariables(t *testing.T) {
	t.Parallel()
	host, port := meetingPlace()
	r := only(t, pyTorchs(5, 3, host, port).within(mpich.Argv(t, 2)...).measure(t, small, brief))
	equal(t, "joining", fmt.Sprint(r.World.Tasks, " over ", r.World.Join), "2 over mpi")
}

func TestJoinUnderALauncherThatGivesNoCount(t *testing.T) {
	t.Parallel()
	h := newByHand(t, 2)
	start := func(task int) *job {
		return command{env: []string{fmt.Sprint("PMIX_RANK=", task)}}.start(t, small, brief, "--world-size=2 --master-addr="+h.address)
	}
	wantJoined(t, start(0), start(1))
}

func TestMpirunWithNoMPILibrary(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	// Only the tasks lose sight of it, since mpirun may need it.
	const hide = `for f in /usr/lib/*/libmpi*.so* /usr/lib/*/*/lib/libmpi*.so*; do [ ! -f $f ] || mount --bind /dev/null $f; done`
	underBothMPIs(t, func(t *testing.T, m testenv.MPI) {
		unshare(t, "--mount", "")
		table, _ := mpirun(t, m, 2).behind("unshare", "--mount").behind(afterShell(hide)...).tableAndRecord(t, small, brief)
		matches(t, table, `# 2 ranks in 2 tasks .*joined over TCP \(no MPI library`)
	})
}

func TestTwoJobsOnOneNode(t *testing.T) {
	t.Parallel()
	first := newByHand(t, 2)
	second := byHand{t, strings.Replace(first.address, ":29555", ":29556", 1), 2}
	lead := first.start(alone, 0)
	first.call(lead)
	matches(t, first.start(alone, 0).wantExit(1).complaint(), "in use.*MASTER_PORT")
	wantJoined(t, second.start(alone, 0, "--seed=2"), second.start(alone, 1, "--seed=2"))
	wantJoined(t, lead, first.start(alone, 1))
}

func TestStrangersDoNotDisturbAJob(t *testing.T) {
	t.Parallel()
	h := newByHand(t, 2)
	member := command{env: []string{"EPBENCH_TOKEN=open-sesame"}}
	lead := h.start(member, 0)
	h.call(lead) // and says nothing
	_, err := io.WriteString(h.call(lead), "GET / HTTP/1.1\r\n\r\n"+strings.Repeat("\xff", 4096))
	check(t, err)
	for _, token := range []string{"", "other"} {
		matches(t, h.start(command{env: []string{"EPBENCH_TOKEN=" + token}}, 1).wantExit(1).complaint(), "rejected .*EPBENCH_TOKEN")
	}
	matches(t, byHand{t, h.address, 3}.start(member, 1).wantExit(1).complaint(), "rejected .*same --world-size")
	wantJoined(t, lead, h.start(member, 1))
	equal(t, "the secret being in the record", strings.Contains(lead.stdout(), "open-sesame"), false)
}

func TestNodeNeverArrives(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	lead, worker := newByHand(t, 2).start(alone, 0, shortTimeout), newByHand(t, 2).start(alone, 1, shortTimeout)
	matches(t, lead.wantExit(1).complaint(), `task 1 did not join task 0 at 127\S+ within 2s`)
	matches(t, worker.wantExit(1).complaint(), `task 1 did not find task 0 at 127\S+ within 2s`)
}

func TestNodeDiesInMidRun(t *testing.T) {
	t.Parallel()
	for dead := range 2 {
		parallel(t, fmt.Sprint("node", dead), func(t *testing.T) {
			h := newByHand(t, 2)
			nodes := []*job{h.start(alone, 0, noTimeout, "--warmup=10000000"), h.start(alone, 1, noTimeout, "--warmup=10000000")}
			nodes[0].untilRanks(1)
			nodes[1].untilRanks(1)
			if conn, err := net.Dial("tcp", h.address); err == nil {
				_ = conn.Close()
				t.Error("task 0 still listens, though all tasks have joined")
			}
			nodes[dead].signalTask(0, syscall.SIGKILL)
			matches(t, nodes[1-dead].wantExit(1).complaint(), fmt.Sprintf(`^rank %d\b`, dead))
			for _, node := range nodes {
				node.wantNothingLeft()
			}
		})
	}
}

func TestNodesMustAgree(t *testing.T) {
	t.Parallel()
	h := newByHand(t, 2)
	worker := h.start(alone, 1, "--seed=2")
	h.start(alone, 0).wantRefusal("task 1.*differ from task 0's")
	worker.wantRefusal("--rank=0 says why")
}

func TestBadMeetings(t *testing.T) {
	t.Parallel()
	for flags, cause := range map[string]string{
		"--world-size=0":                                        "--world-size",
		"--world-size=2 --rank=0":                               "needs --rank and --master-addr",
		"--world-size=2 --master-addr=127.0.0.1":                "needs --rank and --master-addr",
		"--master-addr=127.0.0.1":                               "needs --world-size",
		"--world-size=2 --rank=2 --master-addr=127.0.0.1":       "--rank.*below --world-size",
		"--world-size=2 --rank=1 --master-addr=127.0.0.1:70000": "port in --master-addr",
		"--world-size=2 --rank=1 --master-addr=127.0.0.1/8":     "give HOST, HOST:PORT",
	} {
		alone.run(t, flags).wantRefusal(cause)
	}
	pyTorchs(2, 1, "127.0.0.1", "http").run(t).wantRefusal(`MASTER_PORT is "http"`)
	pyTorchs(2, 2, "127.0.0.1", "1").run(t).wantRefusal(`RANK`)
	mpirun(t, mpich, 2).run(t, "--world-size=3").wantRefusal("do not fit the launcher's 2 tasks")
}
