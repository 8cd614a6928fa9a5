package tcp

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	spareFiles   = 64 // for all else that task 0 opens
	missingNamed = 8
)

// A roster holds the workers that task 0 has admitted.
type roster struct {
	meeting  Rendezvous
	deadline time.Time
	workers  map[int]*net.TCPConn
	left     map[int]bool // tasks that were admitted once, and hung up
	refusal  string       // the latest, which may explain a missing task
}

// gather is task 0's side of Join.
func gather(m Rendezvous) (*Link, error) {
	var files unix.Rlimit
	if need := uint64(m.Tasks + spareFiles); unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < need {
		return nil, fmt.Errorf("task 0 may open %d files, too few for %d tasks; raise ulimit -n to %d or more", files.Cur, m.Tasks, need)
	}
	d, err := openDoor(m)
	if err != nil {
		return nil, err
	}
	address := hostPort(m.Host, d.port())
	r := roster{meeting: m, deadline: time.Now().Add(m.Timeout), workers: map[int]*net.TCPConn{}, left: map[int]bool{}}
	whole := r.fill(d.arrivals)
	d.close()
	if !whole {
		reason := r.explain(address)
		r.tell(reason)
		for _, conn := range r.workers {
			_ = conn.Close()
		}
		return nil, errors.New(reason)
	}
	r.tell("")
	return newLink(m, address, r.workers), nil
}

// fill admits workers until the job is whole, or the deadline.
func (r *roster) fill(arrivals <-chan arrival) (whole bool) {
	expired := time.After(time.Until(r.deadline))
	for len(r.workers) < r.meeting.Tasks-1 {
		select {
		case a := <-arrivals:
			r.consider(a)
		case <-expired:
			r.dropAllDead()
			return false
		}
		if len(r.workers) == r.meeting.Tasks-1 {
			r.dropAllDead()
		}
	}
	return true
}

func (r *roster) consider(a arrival) {
	if a.refusal != nil {
		r.noteRefusal(a, a.refusal.Error())
		return
	}
	task, tasks := int(a.Worker.Claim.Task), int(a.Worker.Claim.Tasks)
	r.dropIfDead(task)
	reply := answer{Verdict: admitted, Remaining: time.Until(r.deadline)}
	switch {
	case tasks != r.meeting.Tasks || task >= tasks:
		reply.Verdict = wrongSize
		r.noteRefusal(a, fmt.Sprintf("it is task %d of %d", task, tasks))
	case task == 0 || r.workers[task] != nil:
		reply.Verdict = taskTaken
		r.noteRefusal(a, fmt.Sprintf("it is a second task %d", task))
	}
	reply.Proof = a.leadProof(r.meeting.Token, reply)
	_ = a.conn.SetWriteDeadline(time.Now().Add(handshakeTime))
	if err := put(a.conn, reply); err != nil || reply.Verdict != admitted {
		_ = a.conn.Close()
		return
	}
	r.workers[task] = a.conn
}

func (r *roster) noteRefusal(a arrival, why string) {
	r.refusal = fmt.Sprintf("a peer at %s was turned away since %s", a.conn.RemoteAddr().(*net.TCPAddr).IP, why)
}

func (r *roster) dropAllDead() {
	for task := range r.workers {
		r.dropIfDead(task)
	}
}

// dropIfDead frees a task's number for a replacement.
func (r *roster) dropIfDead(task int) {
	if conn := r.workers[task]; conn != nil && !isWaiting(conn) {
		_ = conn.Close()
		delete(r.workers, task)
		r.left[task] = true
	}
}

// isWaiting relies on an admitted worker saying nothing until the job starts.
func isWaiting(conn *net.TCPConn) (waiting bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		waiting = errors.Is(err, unix.EAGAIN)
	})
	return err == nil && waiting
}

// tell sends the outcome. A worker that has just died is the Link's to report.
func (r *roster) tell(reason string) {
	for _, conn := range r.workers {
		_ = conn.SetWriteDeadline(time.Now().Add(handshakeTime))
		_ = writeOutcome(conn, reason)
	}
}

func (r *roster) explain(address string) string {
	var missing []string
	for task := 1; task < r.meeting.Tasks && len(missing) < missingNamed; task++ {
		switch {
		case r.workers[task] != nil:
		case r.left[task]:
			missing = append(missing, r.meeting.name(task)+" (came and left)")
		default:
			missing = append(missing, r.meeting.name(task))
		}
	}
	who := strings.Join(missing, ", ")
	if more := r.meeting.Tasks - 1 - len(r.workers) - len(missing); more > 0 {
		who += fmt.Sprintf(" and %d more", more)
	}
	advice := "check that every task starts and can reach that port, or raise --join-timeout"
	if r.refusal != "" {
		advice = r.refusal + "; " + advice
	}
	return fmt.Sprintf("%s did not join task 0 at %s within %v; %s", who, address, r.meeting.Timeout, advice)
}
