package nixl

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"epbench/internal/device/cpu"
	"epbench/internal/device/hostmem"
	"epbench/internal/testenv"
	"epbench/internal/transport"
	"epbench/nixl"
)

// A ghost is the job of rank 0, and a bare agent as its rank 1. As they meet, it
// signals the first barrier of epoch 2, and then that of epoch 1.
type ghost struct {
	transport.Group
	agent    *nixl.Agent
	signals  nixl.Address
	deadline time.Time
}

func (*ghost) Rank() int      { return 0 }
func (*ghost) Size() int      { return 2 }
func (*ghost) Working() error { return nil }

func (g *ghost) Waiting(int) error {
	if time.Now().After(g.deadline) {
		return errors.New("the barrier never ended")
	}
	_, _, err := g.agent.Poll()
	return err
}

func (g *ghost) Allgather(part []byte) ([][]byte, error) {
	var theirs peerInfo
	if err := json.Unmarshal(part, &theirs); err != nil {
		return nil, err
	}
	if _, err := g.agent.Connect(theirs.Metadata); err != nil {
		return nil, err
	}
	signals := make([]nixl.Write, 2)
	for i, epoch := range []uint64{2, 1} {
		binary.LittleEndian.PutUint64(signals[i].Note[:], epoch<<40|1)
		signals[i].Note[8] = byte((&transport.Round{Step: 1}).Channel())
	}
	metadata, errMetadata := g.agent.Metadata()
	mine, err := json.Marshal(peerInfo{[]nixl.Address{g.signals}, metadata})
	return [][]byte{part, mine}, errors.Join(errMetadata, err, g.agent.Post(signals))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLateSignalDoesNotUndoANewOne(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("EPBENCH_NIXL_LIB", testenv.NIXL(t))
	t.Setenv("UCX_NET_DEVICES", "lo")
	window := must(hostmem.Alloc(2 * transport.SignalStride))
	g := &ghost{agent: must(must(nixl.Open()).NewAgent(nixl.Config{Rank: 1, Backend: nixl.UCX})), signals: nixl.Address{Ptr: uint64(window.Addr())}}
	open := func(env transport.Env) (transport.Transport, error) { return Open(env, Options{Backend: nixl.UCX}) }
	fabric := must(transport.Open(g, must(cpu.Open()), []transport.Route{{Open: open, Peers: []int{1}}}))
	g.deadline = time.Now().Add(20 * time.Second)
	if err := errors.Join(g.agent.Register(g.signals, window.Size()), fabric.Admit([]int{1}, 2), fabric.Close(), g.agent.Close(), window.Free()); err != nil {
		t.Error(err)
	}
}
