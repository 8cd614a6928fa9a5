package tcp

import (
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"epbench/internal/testenv"
)

func TestWorkersMayStartFirst(t *testing.T) {
	m := newRendezvous(t, 2)
	worker := start(m.as(1))
	time.Sleep(50 * time.Millisecond)
	leader := start(m).joined(t)
	if leader.Address() != m.first() || worker.joined(t).Address() != m.first() {
		t.Errorf("met at %s, want %s", leader.Address(), m.first())
	}
	if conn, err := net.Dial("tcp", m.first()); err == nil {
		_ = conn.Close()
		t.Error("task 0 still listens")
	}
}

func TestOneTaskNeedsNoAddress(t *testing.T) {
	link := start(must(Manual(0, 1, "", ""))).joined(t)
	check(t, link.Send(0, []byte("me")))
	wantMessage(t, link, 0, []byte("me"))
}

func TestMissingTaskIsNamedEverywhere(t *testing.T) {
	t.Parallel()
	m := newRendezvous(t, 4)
	m.Names, m.Timeout = []string{"a", "b", "c", "d"}, 3*time.Second
	leader := start(m)
	check(t, admit(t, m.as(3)).Close())
	impostor, impatient := m.as(2), m.as(1)
	impostor.Token, impatient.Timeout = "wrong", 1500*time.Millisecond
	start(impostor).failed(t, tokenVariable)
	for _, j := range []*joining{start(impatient), leader} {
		j.failed(t, "task 2 (c), task 3 (d) (joined, then disconnected) did not join", "its EPBENCH_TOKEN differs")
	}
}

func TestLongListOfMissingTasksIsCut(t *testing.T) {
	m := newRendezvous(t, 100)
	m.Timeout = time.Millisecond
	start(m).failed(t, "task 8 and 91 more")
}

func TestMissingTaskZero(t *testing.T) {
	t.Parallel()
	m := newRendezvous(t, 2).as(1)
	m.Timeout = time.Second
	start(m).failed(t, "did not find task 0 at "+m.first(), "connection refused")
}

func TestBusyPort(t *testing.T) {
	m := newRendezvous(t, 2)
	occupy(t, m.Ports[0], func(net.Conn) {})
	start(m).failed(t, "in use", "MASTER_PORT")
}

func TestJobsSharePortsWithEachOtherAndWithOtherPrograms(t *testing.T) {
	t.Parallel()
	one := newRendezvous(t, 2)
	one.Ports = append(one.Ports, reservePort(t), reservePort(t), reservePort(t), reservePort(t))
	occupy(t, one.Ports[1], func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	occupy(t, one.Ports[2], func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	occupy(t, one.Ports[3], func(conn net.Conn) { _, _ = io.WriteString(conn, "SSH-2.0-OpenSSH\r\n") })
	two := one
	two.Job = "another"

	leader := start(one)
	dial(t, one)
	if got := joinAll(t, two)[1].Address(); got != hostPort(loopback, one.Ports[4]) {
		t.Errorf("the second job met at %s", got)
	}
	start(one.as(1)).joined(t)
	leader.joined(t)
}

func TestRefusedWorkerSaysWhy(t *testing.T) {
	m := newRendezvous(t, 3)
	leader := start(m)
	admit(t, m.as(1))
	for want, spoil := range map[string]func(*Rendezvous){
		"already has a task 1": func(m *Rendezvous) { m.Task = 1 },
		"has 3 tasks, not 4":   func(m *Rendezvous) { m.Tasks = 4 },
		tokenVariable:          func(m *Rendezvous) { m.Token = "" },
		"another epbench job":  func(m *Rendezvous) { m.Job = "" },
	} {
		other := m.as(2)
		spoil(&other)
		start(other).failed(t, "rejected", want)
	}
	for _, task := range []int{0, 3} { // Join itself would not try these
		_, err := workerHandshake(dial(t, m), m.as(task), "")
		wantError(t, err, "that job")
	}
	start(m.as(2)).joined(t)
	leader.joined(t)
}

func TestDeadWorkerIsReplaced(t *testing.T) {
	m := newRendezvous(t, 4)
	leader := start(m)
	check(t, admit(t, m.as(1)).Close())
	check(t, admit(t, m.as(2)).Close())
	admit(t, m.as(1))
	admit(t, m.as(3)) // every number has now been seen
	check(t, start(m.as(2)).joined(t).Send(0, nil))
	wantMessage(t, leader.joined(t), 2, nil)
}

func TestManyTasks(t *testing.T) {
	testenv.Slow(t)
	links := joinAll(t, newRendezvous(t, 2048))
	for task := 1; task < len(links); task++ {
		check(t, links[0].Send(task, []byte(strconv.Itoa(task))))
	}
	for task := 1; task < len(links); task++ {
		wantMessage(t, links[task], 0, []byte(strconv.Itoa(task)))
		check(t, links[task].Send(0, []byte(strconv.Itoa(task))))
	}
	for range links[1:] {
		if d := await(links[0]); d.err != nil || string(d.message) != strconv.Itoa(d.from) {
			t.Fatalf("got %+v", d)
		}
	}
}
