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

// A workerSet holds the workers that task 0 has admitted.
type workerSet struct {
	rendezvous Rendezvous
	deadline   time.Time
	workers    map[int]*net.TCPConn
	left       map[int]bool // tasks that were admitted once, and disconnected
	refusal    string       // the latest, which may explain a missing task
}

// joinAsLeader is task 0's side of Join.
func joinAsLeader(r Rendezvous) (*Link, error) {
	var files unix.Rlimit
	if need := uint64(r.Tasks + spareFiles); unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < need {
		return nil, fmt.Errorf("task 0 may open %d files, too few for %d tasks; raise ulimit -n to %d or more", files.Cur, r.Tasks, need)
	}
	s, err := startServer(r)
	if err != nil {
		return nil, err
	}
	address := hostPort(r.Host, s.port())
	w := workerSet{rendezvous: r, deadline: time.Now().Add(r.Timeout), workers: map[int]*net.TCPConn{}, left: map[int]bool{}}
	complete := w.admitAll(s.candidates)
	s.close()
	if !complete {
		reason := w.explain(address)
		w.sendOutcome(reason)
		for _, conn := range w.workers {
			_ = conn.Close()
		}
		return nil, errors.New(reason)
	}
	w.sendOutcome("")
	return newLink(r, address, w.workers), nil
}

// admitAll admits workers until all have joined, or the deadline.
func (w *workerSet) admitAll(candidates <-chan candidate) (complete bool) {
	expired := time.After(time.Until(w.deadline))
	for len(w.workers) < w.rendezvous.Tasks-1 {
		select {
		case a := <-candidates:
			w.admitOrReject(a)
		case <-expired:
			w.dropAllDead()
			return false
		}
		if len(w.workers) == w.rendezvous.Tasks-1 {
			w.dropAllDead()
		}
	}
	return true
}

func (w *workerSet) admitOrReject(a candidate) {
	if a.refusal != nil {
		w.noteRefusal(a, a.refusal.Error())
		return
	}
	task, tasks := int(a.Worker.Claim.Task), int(a.Worker.Claim.Tasks)
	w.dropIfDead(task)
	reply := answer{Verdict: admitted, Remaining: time.Until(w.deadline)}
	switch {
	case tasks != w.rendezvous.Tasks || task >= tasks:
		reply.Verdict = wrongSize
		w.noteRefusal(a, fmt.Sprintf("it is task %d of %d", task, tasks))
	case task == 0 || w.workers[task] != nil:
		reply.Verdict = taskTaken
		w.noteRefusal(a, fmt.Sprintf("it is a second task %d", task))
	}
	reply.Proof = a.leaderProof(w.rendezvous.Token, reply)
	_ = a.conn.SetWriteDeadline(time.Now().Add(handshakeTime))
	if err := put(a.conn, reply); err != nil || reply.Verdict != admitted {
		_ = a.conn.Close()
		return
	}
	w.workers[task] = a.conn
}

func (w *workerSet) noteRefusal(a candidate, why string) {
	w.refusal = fmt.Sprintf("a peer at %s was rejected since %s", a.conn.RemoteAddr().(*net.TCPAddr).IP, why)
}

func (w *workerSet) dropAllDead() {
	for task := range w.workers {
		w.dropIfDead(task)
	}
}

// dropIfDead frees a task's number for a replacement.
func (w *workerSet) dropIfDead(task int) {
	if conn := w.workers[task]; conn != nil && !isWaiting(conn) {
		_ = conn.Close()
		delete(w.workers, task)
		w.left[task] = true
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

// sendOutcome ignores errors, since the Link reports a worker that has just died.
func (w *workerSet) sendOutcome(reason string) {
	for _, conn := range w.workers {
		_ = conn.SetWriteDeadline(time.Now().Add(handshakeTime))
		_ = writeOutcome(conn, reason)
	}
}

func (w *workerSet) explain(address string) string {
	var missing []string
	for task := 1; task < w.rendezvous.Tasks && len(missing) < missingNamed; task++ {
		switch {
		case w.workers[task] != nil:
		case w.left[task]:
			missing = append(missing, w.rendezvous.name(task)+" (joined, then disconnected)")
		default:
			missing = append(missing, w.rendezvous.name(task))
		}
	}
	who := strings.Join(missing, ", ")
	if more := w.rendezvous.Tasks - 1 - len(w.workers) - len(missing); more > 0 {
		who += fmt.Sprintf(" and %d more", more)
	}
	advice := "check that every task starts and can reach that port, or raise --join-timeout"
	if w.refusal != "" {
		advice = w.refusal + "; " + advice
	}
	return fmt.Sprintf("%s did not join task 0 at %s within %v; %s", who, address, w.rendezvous.Timeout, advice)
}
