package tcp

import (
	"errors"
	"fmt"
	"net"
	"time"
)

// A refusal is a failure that retrying cannot fix.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// workerHandshake is a worker's side of the handshake. It returns how much longer
// task 0 will wait for the others.
func workerHandshake(conn net.Conn, r Rendezvous, address string) (remaining time.Duration, err error) {
	t := transcript{Worker: newHello(r)}
	if err := put(conn, t.Worker); err != nil {
		return 0, err
	}
	t.Leader, err = readHello(conn, t.Worker)
	switch {
	case errors.Is(err, errOtherJob) && len(r.Ports) == 1:
		return 0, refuse("at %s: %w; %s", address, err, otherPortAdvice)
	case errors.Is(err, errOtherVersion):
		return 0, refuse("at %s: task 0 speaks protocol %d, not %d; use the same epbench on every node", address, t.Leader.Version, protocolVersion)
	case err != nil:
		return 0, err
	case t.Leader.Claim.Task != 0: // an echo
		return 0, errOtherProgram
	}
	if err := put(conn, t.workerProof(r.Token)); err != nil {
		return 0, err
	}
	var a answer
	if err := get(conn, &a); err != nil {
		return 0, err
	}
	switch {
	case a.Verdict == wrongToken:
		return 0, refuse("at %s: %w; set the same on every node, or if that is another job, set another MASTER_PORT", address, errOtherToken)
	case !sameDigest(a.Proof, t.leaderProof(r.Token, a)):
		return 0, fmt.Errorf("what answers there does not know %s", tokenVariable)
	case a.Verdict == wrongSize:
		return 0, refuse("at %s: that job has %d tasks, not %d; give every node the same --world-size", address, t.Leader.Claim.Tasks, r.Tasks)
	case a.Verdict == taskTaken:
		return 0, refuse("at %s: that job already has a task %d; give each node its own --rank, and each job its own MASTER_PORT", address, r.Task)
	case a.Verdict != admitted:
		return 0, errOtherProgram
	}
	return a.Remaining, nil
}
