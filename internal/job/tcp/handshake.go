package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"time"
)

// The handshake, in which every message before the last has a fixed size:
//
//	worker  hello
//	task 0  hello
//	worker  proof of the token
//	task 0  answer, with its own proof
//	task 0  outcome, once all tasks have joined or the time is up

const (
	protocolVersion = 1
	handshakeTime   = 5 * time.Second
	maxOutcome      = 4096
)

var (
	magic = [8]byte{'e', 'p', 'b', 'e', 'n', 'c', 'h', 0}

	errOtherProgram = errors.New("another program answers there")
	errOtherJob     = errors.New("another epbench job answers there")
	errOtherVersion = errors.New("it is another version of epbench")
	errOtherToken   = errors.New("its " + tokenVariable + " differs")
)

// A hello's first three fields must stay as they are in every version.
type hello struct {
	Magic   [8]byte
	Job     digest
	Version uint32
	Claim   claim
}

type claim struct {
	Task, Tasks uint32
	Nonce       [32]byte
}

type digest = [sha256.Size]byte

type verdict uint8

const (
	admitted verdict = iota + 1
	wrongToken
	wrongSize
	taskTaken
)

type answer struct {
	Verdict   verdict
	Remaining time.Duration // until task 0 gives up
	Proof     digest
}

func newHello(r Rendezvous) hello {
	h := hello{Magic: magic, Job: sha256.Sum256([]byte(r.Job)), Version: protocolVersion}
	h.Claim = claim{Task: uint32(r.Task), Tasks: uint32(r.Tasks)}
	_, _ = rand.Read(h.Claim.Nonce[:]) // never fails
	return h
}

// readHello reads no further than it takes to see that the peer is not of this job.
func readHello(r io.Reader, own hello) (hello, error) {
	var h hello
	if err := get(r, &h.Magic); err != nil {
		return h, err
	}
	if h.Magic != own.Magic {
		return h, errOtherProgram
	}
	if err := get(r, &h.Job); err != nil {
		return h, err
	}
	if h.Job != own.Job {
		return h, errOtherJob
	}
	if err := get(r, &h.Version); err != nil {
		return h, err
	}
	if h.Version != own.Version {
		return h, errOtherVersion
	}
	err := get(r, &h.Claim)
	return h, err
}

// A transcript holds both nonces, so that no proof serves twice.
type transcript struct{ Worker, Leader hello }

func (t transcript) workerProof(token string) digest { return sign(token, "worker", t) }

func (t transcript) leaderProof(token string, a answer) digest {
	return sign(token, "task 0", t, a.Verdict, a.Remaining)
}

func sign(token, role string, values ...any) digest {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(role))
	for _, value := range values {
		_ = put(mac, value) // a hash takes every write
	}
	return digest(mac.Sum(nil))
}

func sameDigest(a, b digest) bool { return hmac.Equal(a[:], b[:]) }

// writeOutcome says why the job cannot start. An empty reason starts it.
func writeOutcome(w io.Writer, reason string) error {
	reason = reason[:min(len(reason), maxOutcome)]
	return put(w, append(binary.BigEndian.AppendUint16(nil, uint16(len(reason))), reason...))
}

func readOutcome(r io.Reader) (reason string, err error) {
	var size uint16
	if err := get(r, &size); err != nil {
		return "", err
	}
	if size > maxOutcome {
		return "", errOtherProgram
	}
	text := make([]byte, size)
	_, err = io.ReadFull(r, text)
	return string(text), err
}

func put(w io.Writer, value any) error   { return binary.Write(w, binary.BigEndian, value) }
func get(r io.Reader, pointer any) error { return binary.Read(r, binary.BigEndian, pointer) }
