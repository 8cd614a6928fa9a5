package systest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"epbench/internal/config"
)

const soakRanks = 4

// What may befall a round, on top of its plan's own kills.
const (
	noMishap   = "plan alone"
	corruption = "flipped bit"
	killRank   = "kill"
	stopRank   = "stop"
	pauseRank  = "stop, then wake"
	cutLink    = "cut link"
	flapLink   = "cut link, then mend"
	killNode   = "kill a task"
)

// mishaps take turns. The last three need nodes.
var (
	shmMishaps  = []string{killRank, stopRank, pauseRank, noMishap, corruption}
	nixlMishaps = []string{killRank, stopRank, cutLink, pauseRank, flapLink, noMishap, killNode, corruption}
)

// A soakRound is one run, all drawn from its number and the seed.
type soakRound struct {
	transport, mishap string
	plan              config.Phases
	flags             string
	// An endless round stays in its first phase until the mishap ends it.
	endless bool
	// An early mishap does not wait for NIXL to connect.
	early          bool
	target         int
	delay, lasting time.Duration
	cables         []string
}

func drawRound(seed uint64, number int) soakRound {
	rng := rand.New(rand.NewPCG(seed, uint64(number)))
	pick := func(words ...string) string { return words[rng.IntN(len(words))] }
	r := soakRound{transport: "shm", mishap: shmMishaps[number/2%len(shmMishaps)], plan: drawPlan(rng)}
	window := 20 * time.Millisecond
	if number%2 == 1 {
		r.transport, r.mishap, window = "nixl", nixlMishaps[number/2%len(nixlMishaps)], 50*time.Millisecond
	}
	r.endless = slices.Contains([]string{killRank, stopRank, cutLink, killNode}, r.mishap) && rng.IntN(2) == 0
	phase := r.plan[rng.IntN(len(r.plan))]
	verify, iters := "ends", 4+rng.IntN(20)
	if rng.IntN(3) == 0 {
		verify, iters = "each", iters/4
	}
	steps := fmt.Sprint("--warmup=1 --iters=", iters)
	if r.endless {
		phase, steps, window = r.plan[0], "--warmup=10000000", window+100*time.Millisecond
	}
	r.target = phase.Active[rng.IntN(len(phase.Active))]
	r.early, r.delay = rng.IntN(4) == 0, time.Duration(rng.Int64N(int64(window)))
	r.lasting = time.Duration(rng.Int64N(int64(timeout*3/2))) >> rng.IntN(3)
	r.cables = strings.Fields(pick("data", "data", "data control"))

	limit := shortTimeout
	if slices.Contains([]string{noMishap, corruption, killRank}, r.mishap) {
		limit = noTimeout
	}
	r.flags = fmt.Sprintf("--mode=elastic --device=cpu --plan=%v %s %s --seed=%d --tokens=%d --hidden=%d --topk=%d --experts-per-rank=2 --protocol=%s --verify=%s",
		r.plan, steps, limit, rng.Uint64(), 1+rng.IntN(24), 1+rng.IntN(600), 1+rng.IntN(4), pick("ll", "ht"), verify)
	if r.mishap == corruption {
		r.flags += fmt.Sprint(" --inject=corrupt:", r.target)
	}
	return r
}

// drawPlan starts with a rank on each node, so that a cut is felt.
func drawPlan(rng *rand.Rand) config.Phases {
	plan := config.Phases{{Active: []int{rng.IntN(2), 2 + rng.IntN(2)}}}
	if rng.IntN(2) == 0 {
		plan[0].Active = []int{0, 1, 2, 3}
	}
	for phases := 2 + rng.IntN(3); len(plan) < phases; {
		var next config.Phase
		for rank := range soakRanks {
			switch fate := rng.IntN(8); {
			case fate < 2 && slices.Contains(plan[len(plan)-1].Active, rank):
				next.Killed = append(next.Killed, rank)
			case fate < 7:
				next.Active = append(next.Active, rank)
			}
		}
		if next.Active != nil {
			plan = append(plan, next)
		}
	}
	return plan
}

// play returns the job's tasks, and whether the mishap came before its end.
func (r soakRound) play(t *testing.T) (tasks []*job, struck bool) {
	t.Helper()
	var nodes twoNodes
	if r.transport == "shm" {
		tasks = []*job{alone.start(t, r.flags, fmt.Sprint("--num-processes=", soakRanks))}
	} else {
		nodes = newTwoNodes(t)
		tasks = nodes.start(r.flags, fmt.Sprint("--num-processes=", soakRanks/2))
	}
	if r.mishap == noMishap || r.mishap == corruption {
		return tasks, true
	}
	owner := tasks[r.target*len(tasks)/soakRanks]
	target := r.awaitTarget(owner)
	if target == nil || owner.endsWithin(r.delay) {
		return tasks, false
	}
	switch r.mishap {
	case killRank:
		return tasks, target.Kill() == nil
	case killNode:
		return tasks, owner.cmd.Process.Kill() == nil
	case stopRank, pauseRank:
		struck = target.Signal(syscall.SIGSTOP) == nil
		if r.mishap == pauseRank && !owner.endsWithin(r.lasting) {
			_ = target.Signal(syscall.SIGCONT) // it may have been put down by now
		}
		return tasks, struck
	}
	nodes.setCables("down", r.cables...)
	if r.mishap == flapLink && !owner.endsWithin(r.lasting) {
		nodes.setCables("up", r.cables...)
	}
	return tasks, true
}

// overDataCable matches an established connection in /proc/net/tcp.
var overDataCable = regexp.MustCompile(`6433C6:\w{4} 01 `)

// awaitTarget finds the target once it has memory to share. It is nil if the job ended first.
func (r soakRound) awaitTarget(j *job) (target *os.Process) {
	j.until("the target to start", func() bool {
		for _, p := range j.processes() {
			if p.rank == r.target && strings.Count(readText("/proc", strconv.Itoa(p.pid), "maps"), "memfd:epbench") > 1 {
				target, _ = os.FindProcess(p.pid)
			}
		}
		return target != nil || j.endsWithin(0)
	})
	if r.transport == "nixl" && !r.early {
		j.until("NIXL to connect", func() bool {
			return overDataCable.MatchString(readText("/proc", strconv.Itoa(j.cmd.Process.Pid), "net/tcp")) || j.endsWithin(0)
		})
	}
	return target
}

func (j *job) endsWithin(wait time.Duration) bool {
	select {
	case <-j.done:
		return true
	case <-time.After(wait):
		return false
	}
}
