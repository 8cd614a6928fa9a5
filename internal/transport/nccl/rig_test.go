package nccl

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"epbench/internal/device"
	"epbench/internal/device/cuda"
	"epbench/internal/testenv"
	"epbench/internal/transport"
)

const (
	rankVariable   = "NCCL_TEST_RANK"
	folderVariable = "NCCL_TEST_FOLDER"
)

// A group's ranks meet through files.
type group struct {
	rank, size int
	folder     string
	gathers    int
	onWaiting  func() error
}

func (g *group) Rank() int                           { return g.rank }
func (g *group) Size() int                           { return g.size }
func (g *group) Working() error                      { return nil }
func (g *group) Alltoall([][]byte) ([][]byte, error) { return nil, errors.ErrUnsupported }
func (g *group) Waiting(int) error                   { return g.onWaiting() }

func (g *group) Allgather(part []byte) ([][]byte, error) {
	g.gathers++
	err := g.publish(fmt.Sprint(g.gathers, "-", g.rank), part)
	parts := make([][]byte, g.size)
	for rank := range parts {
		parts[rank] = g.await(fmt.Sprint(g.gathers, "-", rank))
	}
	return parts, err
}

func (g *group) publish(name string, data []byte) error {
	path := filepath.Join(g.folder, name)
	return errors.Join(os.WriteFile(path+"~", data, 0o600), os.Rename(path+"~", path))
}

func (g *group) await(name string) []byte {
	for {
		if data, err := os.ReadFile(filepath.Join(g.folder, name)); err == nil {
			return data
		}
		time.Sleep(time.Millisecond)
	}
}

// onRanks runs the calling test again in a process for each rank, on the
// stand-ins, and there calls body. A rank that hangs fails the test.
func onRanks(t *testing.T, size int, body func(*group), env ...string) {
	t.Helper()
	if rank, err := strconv.Atoi(os.Getenv(rankVariable)); err == nil {
		body(&group{rank: rank, size: size, folder: os.Getenv(folderVariable), onWaiting: func() error { return nil }})
		return
	}
	env = slices.Concat(os.Environ(), testenv.FakeGPUEnv(t), []string{
		libraryVariable + "=" + testenv.Built(t, "fakes/"+libraryName), folderVariable + "=" + t.TempDir(),
	}, env)
	var ranks sync.WaitGroup
	for rank := range size {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=20s", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		child.Env = append(slices.Clip(env), fmt.Sprint(rankVariable, "=", rank))
		ranks.Go(func() {
			if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
				t.Errorf("rank %d: %v\n%s", rank, err, output)
			}
		})
	}
	ranks.Wait()
}

var must = testenv.Must

var expectError = testenv.ExpectError

// The windows of a rank, after the signals'.
const (
	outbox transport.Window = 1 + iota
	inbox

	slabSize = 300_000 // for each peer; more than the stand-in moves at once
)

type rank struct {
	*transport.Fabric
	gpu *cuda.Device
}

func openGPU(t *testing.T, ordinal int) *cuda.Device {
	t.Helper()
	gpus, err := cuda.List()
	must(t, err)
	gpu, err := cuda.Open(gpus[ordinal].UUID)
	must(t, err)
	t.Cleanup(func() { must(t, gpu.Close()) })
	return gpu
}

// openRank opens a fabric that is NCCL alone, and does not connect it.
func openRank(t *testing.T, g *group, ordinal int) rank {
	t.Helper()
	route := transport.Route{Name: "nccl", Open: Open}
	for peer := range g.size {
		if peer != g.rank {
			route.Peers = append(route.Peers, peer)
		}
	}
	gpu := openGPU(t, ordinal)
	fabric, err := transport.Open(g, gpu, []transport.Route{route})
	must(t, err)
	t.Cleanup(func() { must(t, fabric.Close()) })
	for range inbox {
		_, _, err := fabric.Alloc(int64(g.size)*slabSize, device.Private)
		must(t, err)
	}
	return rank{fabric, gpu}
}

func connectRank(t *testing.T, g *group) rank {
	t.Helper()
	r := openRank(t, g, g.rank)
	must(t, r.Connect())
	return r
}

func slab(window transport.Window, peer int, size int64) transport.Span {
	return transport.Span{Window: window, Offset: int64(peer) * slabSize, Size: size}
}

// newRound sends the same number of bytes to each peer, into that much room.
func newRound(g *group, lane transport.Lane, sent, room int64) *transport.Round {
	round := transport.NewRound(lane, g)
	for i := range round.Sends {
		round.Sends[i].From, round.Sends[i].To = slab(outbox, round.Sends[i].Peer, sent), slab(inbox, g.rank, room)
		round.Receives[i].Into = slab(inbox, round.Receives[i].Peer, room)
	}
	return &round
}
