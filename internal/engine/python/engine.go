package python

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"epbench/internal/config"
	"epbench/internal/device/cpu"
	"epbench/internal/engine"
	"epbench/internal/lists"
	"epbench/internal/transport"
	"epbench/report"
)

// Engine is one rank's side of a library, by way of its Python child.
type Engine struct {
	library *Library
	env     engine.Env
	pool    *engine.Pool
	memory  *memory
	child   *process
	about   description

	// picksFrom counts, by routing and source, the picks that are due to this rank.
	picksFrom [][]int64
	// described says that the description has been renewed since the library connected.
	described bool
	inits     int

	// peers are the ranks that the library is connected to, and mask those that it was told to leave out.
	peers, mask []int
	// lost are the peers that the job has given up, until they are dismissed.
	lost        []int
	detector    transport.FailureDetector
	gracePeriod time.Duration
	// die, unless nil, is to be called at killPoint in the next step.
	die       func()
	killPoint engine.KillPoint

	latest  outcome
	pending pending
}

var (
	_ engine.Masker            = (*Engine)(nil)
	_ engine.Elastic           = (*Engine)(nil)
	_ engine.Hooked            = (*Engine)(nil)
	_ engine.Subprocess        = (*Engine)(nil)
	_ engine.Participation     = (*Engine)(nil)
	_ engine.PrequantisedInput = (*Engine)(nil)
	_ engine.OutputRepeater    = (*Engine)(nil)
	_ engine.Arithmetic        = (*Engine)(nil)
)

// A description is what the adapter says of itself.
type description struct {
	Library, Version, Clock, Covers string
	OutputRows                      int64 `json:"output_rows"`
	Weighting                       engine.Weighting
	Roundings                       int
	// PID is the interpreter's, which is not the child's if --python names a script.
	PID int
	engine.Provenance
}

// Open starts Python and loads the library. All ranks call it together, unless the run is elastic.
func (l *Library) Open(env engine.Env) (_ engine.Engine, err error) {
	e := &Engine{library: l, env: env, pool: env.Pool}
	mostPicks, err := e.countPicks()
	if err != nil {
		return nil, err
	}
	if e.memory, err = newMemory(e.areaSizes(mostPicks)); err != nil {
		return nil, err
	}
	picks := e.pool.Tokens() * e.pool.Work.TopK
	for i, routing := range e.pool.Routings {
		copy(rowOf[int32](e.memory, "picks", i, picks), routing.Picks)
		copy(rowOf[float32](e.memory, "weights", i, picks), routing.Weights)
	}
	e.child = &process{
		library: l, python: cmp.Or(env.Asked.Python, config.DefaultPython),
		group: env.Group, timeout: env.Asked.Timeout, board: e.memory.board(), onGPU: env.GPU.UUID != "",
	}
	if err := e.child.start(e.memory.file, e.environment()); err != nil {
		return nil, err
	}
	if err := e.load(mostPicks); err != nil || env.Elastic {
		return e, err
	}
	// One rank's processor may round where another's fuses, and its sums go to all of them.
	roundings, err := transport.AllgatherJSON(env.Group, &e.about.Roundings)
	if err != nil {
		return nil, err
	}
	for _, theirs := range roundings {
		e.about.Roundings = max(e.about.Roundings, *theirs)
	}
	return e, e.shareStore()
}

// countPicks draws all ranks' routings, since in an elastic run they cannot be asked. It
// returns the most picks that any step gives this rank.
func (e *Engine) countPicks() (most int64, err error) {
	for routing := range e.pool.Routings {
		counts := make([]int64, e.pool.Work.Ranks())
		var total int64
		for source := range counts {
			counts[source] = e.pool.RowsDue(routing, []int{source})
			total += counts[source]
			if err := e.env.Group.Working(); err != nil {
				return 0, err
			}
		}
		e.picksFrom = append(e.picksFrom, counts)
		most = max(most, total)
	}
	return most, nil
}

func (e *Engine) areaSizes(mostPicks int64) map[string]int64 {
	const fewestSteps = 64
	hidden := int64(e.pool.Work.Hidden)
	tokens := int64(e.pool.Tokens())
	picks := int64(len(e.pool.Routings)*e.pool.Work.TopK) * tokens
	channelBytes, scaleBytes := e.rowBytes()
	// A faulty library may report more rows than were sent, and those must be seen too.
	arrivals := 2*mostPicks + 16
	e.latest.room = arrivals
	return map[string]int64{
		"picks": 4 * picks, "weights": 4 * picks,
		"tokens": 2 * tokens * hidden, "token scales": tokens * int64(scaleBytes), "combined": 2 * tokens * hidden,
		"arrivals": arrivals * int64(unsafe.Sizeof(arrival{})),
		"channels": arrivals * int64(channelBytes), "scales": arrivals * int64(scaleBytes),
		"places": 8 * outputsAtOnce, "outputs": 2 * outputsAtOnce * hidden,
		"times": int64(unsafe.Sizeof(stepTimes{})) * int64(max(fewestSteps, e.env.Asked.Warmup+e.env.Asked.Iters)),
	}
}

func (e *Engine) environment() []string {
	// Ranks have a core or two each. Of two values the later one counts, so the user's wins.
	variables := append([]string{"OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"}, os.Environ()...)
	// NIXL turns to etcd whenever this is set.
	const endpoints = "NIXL_ETCD_ENDPOINTS="
	variables = slices.DeleteFunc(variables, func(v string) bool { return strings.HasPrefix(v, endpoints) })
	if etcd := e.env.Etcd; etcd != nil {
		variables = append(variables, endpoints+etcd.Endpoints)
	}
	return variables
}

// load has the child import torch and the adapter.
func (e *Engine) load(mostPicks int64) error {
	asked, work := &e.env.Asked, e.pool.Work
	options, err := e.library.options(asked.EngineOptions)
	if err != nil {
		return err
	}
	experts := make([]int, work.Ranks())
	for rank := range experts {
		_, experts[rank] = work.ExpertsOf(rank)
	}
	channelBytes, scaleBytes := e.rowBytes()
	var gpu *int
	if e.env.GPU.UUID != "" {
		gpu = &e.env.GPU.Ordinal
	}
	return e.child.do(call{method: "open", loads: true, result: &e.about, args: args{
		"filename": e.library.Filename, "source": e.library.Source, "factory": e.library.Protocols[e.pool.Protocol].Adapter,
		"gpu": gpu, "areas": e.memory.areas, "routings": len(e.pool.Routings),
		"hooks": e.HasHooks(), "cpu_cache_bytes": cpu.EvictionBytes(),
		"case": args{
			"rank": e.pool.Rank, "ranks": work.Ranks(), "node_of": e.env.NodeOf,
			"tokens_by_rank": work.Tokens, "experts_by_rank": experts, "hidden": work.Hidden, "topk": work.TopK,
			"dtype": e.pool.DType.String(), "prequantised": e.pool.DType.Format().Prequantised,
			"channel_bytes": channelBytes, "scale_bytes": scaleBytes,
			"protocol": e.pool.Protocol, "most_picks": mostPicks,
			"graph": asked.Graph, "masks": usesMasks(*asked), "elastic": e.env.Elastic,
			"nvlink": asked.NVLinkBackend != config.NVLinkNone, "use_etcd": e.env.Etcd != nil,
			"nics": orEmpty(e.env.NICs), "node_nics": orEmpty(e.env.NodeNICs),
			"timeout_seconds": asked.Timeout.Seconds(), "options": options,
		},
	}})
}

// orEmpty makes a nil slice reach Python as a list, and not as None.
func orEmpty[T any](values []T) []T { return append([]T{}, values...) }

// do calls a method of the driver that returns nothing.
func (e *Engine) do(method string, arguments args) error {
	return e.child.do(call{method: method, args: arguments, answer: e.answerMasks})
}

// Init implements engine.Engine.
func (e *Engine) Init() error {
	e.inits++
	variables := map[string]string{}
	if etcd := e.env.Etcd; etcd != nil {
		// Each buffer has keys of its own, so that no rank can fetch those of a peer's earlier one.
		variables["NIXL_ETCD_NAMESPACE"] = fmt.Sprint(etcd.Prefix, "/", e.inits)
	}
	return e.do("init", args{"variables": variables})
}

// Destroy implements engine.Engine.
func (e *Engine) Destroy() error {
	e.peers = nil
	e.mask = nil
	return e.do("destroy", nil)
}

// Connect implements engine.Engine.
func (e *Engine) Connect() error {
	others := slices.DeleteFunc(lists.Below(e.pool.Work.Ranks()), func(rank int) bool { return rank == e.pool.Rank })
	if err := e.connect(others); err != nil || e.mask == nil {
		return err
	}
	// Libraries unmask a peer when they connect to it.
	return e.Mask(e.mask)
}

func (e *Engine) connect(peers []int) error {
	e.peers = append(e.peers, peers...)
	return e.do("connect", args{"peers": orEmpty(peers)})
}

// Disconnect implements engine.Engine.
func (e *Engine) Disconnect() error {
	peers := e.peers
	e.peers = nil
	return e.do("disconnect", args{"peers": orEmpty(peers)})
}

// Barrier implements engine.Engine.
func (e *Engine) Barrier() error {
	if e.sitsOut() {
		return nil
	}
	return e.do("barrier", args{"ranks": e.activeRanks()})
}

// Close ends the child.
func (e *Engine) Close() error { return errors.Join(e.child.stop(), e.memory.close()) }

// Describe implements engine.Engine.
func (e *Engine) Describe() report.Engine {
	about := e.about
	return report.Engine{Name: cmp.Or(about.Library, e.library.Name), Version: about.Version, Clock: about.Clock, Covers: about.Covers}
}

// renewDescription takes in what an adapter learns only as it connects, such as that its library fell back.
func (e *Engine) renewDescription() error {
	if e.described {
		return nil
	}
	e.described = true
	if err := e.child.do(call{method: "describe", result: &e.about}); err != nil {
		return fmt.Errorf("describe the library: %w", err)
	}
	return nil
}

// PID implements engine.Subprocess.
func (e *Engine) PID() int { return e.about.PID }

// Provenance implements engine.Subprocess.
func (e *Engine) Provenance() engine.Provenance { return e.about.Provenance }
