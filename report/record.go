// Package report is the record of a measured case, its statistics and its
// formats. A record is whole in itself: it says what ran, on what, and every
// reason to doubt its figures.
package report

import "time"

// Schema is the version of the record's format.
const Schema = 1

// The values of Record.Status.
const (
	StatusOK     = "ok"
	StatusWrong  = "wrong"  // the data was not what the reference says
	StatusFailed = "failed" // the case did not finish, and has no figures
)

// A Record is one measurement of one case.
type Record struct {
	Schema int    `json:"schema"`
	Mode   string `json:"mode"`
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	// Signal names the signal that killed a rank, if that is why the case failed.
	Signal string `json:"signal,omitempty"`

	Time    time.Time `json:"time"`
	Version string    `json:"version"`
	Commit  string    `json:"commit"`
	Command []string  `json:"command"`
	// Run is the id of the launch, or of the sweep that several launches finished.
	Run string `json:"run,omitempty"`
	// Case is the flags that asked for this case, as a line for the shell.
	Case string `json:"case,omitempty"`
	// Repeat counts this case's measurements in one run, from 0.
	Repeat int `json:"repeat"`
	// RiskShare is set on a repeat that a sweep added to settle an unclear verdict. It is the share
	// of the risk of a false alarm that a comparison may spend on a case whose last record this is.
	RiskShare float64 `json:"risk_share,omitempty"`
	// Labels are the user's own text, and play no part in matching cases.
	Labels map[string]string `json:"labels,omitempty"`

	// Missed says which of --max-p99, --min-bandwidth and --fail-on the record does not pass.
	Missed []string `json:"missed,omitempty"`
	// Rerun is a shell command that measures this case alone, if it went badly.
	Rerun string `json:"rerun,omitempty"`
	// Stderr is the end of what its ranks printed, if the status is not ok.
	Stderr []string `json:"stderr,omitempty"`

	Config Config `json:"config"`
	World  World  `json:"world"`
	System System `json:"system"`
	// Degraded says why the figures are not the hardware's own.
	Degraded []string `json:"degraded"`
	Verified Verified `json:"verified"`

	// These are over steps, of each step's slowest rank.
	StepMicros     *Summary `json:"step_us,omitempty"`
	DispatchMicros *Summary `json:"dispatch_us,omitempty"`
	CombineMicros  *Summary `json:"combine_us,omitempty"`
	// HookMicros is set for a library that has receive hooks.
	HookMicros *Hooks `json:"hooks_us,omitempty"`
	// ForwardMicros is the time in dispatch and combine over the model's MoELayers.
	ForwardMicros float64 `json:"forward_us,omitempty"`
	MoELayers     int     `json:"moe_layers,omitempty"`
	// Samples are steps' times in order, thinned to at most 1000. The thinning is even, except for
	// the positions in WorstSamples, which hold steps that were kept because they were the slowest.
	Samples      []float64 `json:"samples_us,omitempty"`
	WorstSamples []int     `json:"worst_samples,omitempty"`
	// Unstable is set if some steps took far longer than the median.
	Unstable *Unstable `json:"unstable,omitempty"`
	// Limit compares the median step with the least time that the links allow.
	Limit *Limit `json:"limit,omitempty"`

	// Bytes are a step's, and GBPerSecond each rank's bytes over its mean time.
	// Both are means over ranks.
	Bytes       *Traffic `json:"bytes,omitempty"`
	GBPerSecond *Traffic `json:"gb_per_s,omitempty"`
	// Ports are the nodes' active RDMA ports, where there are several nodes.
	Ports []Port `json:"ports,omitempty"`
	// Imbalance is the rows that a step's busiest rank receives, over the mean rank's.
	Imbalance float64 `json:"imbalance,omitempty"`
	// ImbalanceWithoutMap is what the same picks would have given with no expert map.
	ImbalanceWithoutMap float64 `json:"imbalance_without_map,omitempty"`

	// ControlMillis is by operation, over rounds, of each round's slowest rank.
	// FirstControlMillis is the processes' very first round, warm-up or not.
	ControlMillis      map[string]*Summary `json:"control_ms,omitempty"`
	FirstControlMillis map[string]float64  `json:"control_first_ms,omitempty"`

	// Paths are set in the pairs and ring modes, and Phases in the elastic one.
	Paths  []Path  `json:"paths,omitempty"`
	Phases []Phase `json:"phases,omitempty"`
	Ring   *Ring   `json:"ring,omitempty"`

	// FirstStepMicros is the first step after connecting, on its slowest rank.
	FirstStepMicros float64    `json:"first_step_us,omitempty"`
	Diagnosis       *Diagnosis `json:"diagnosis,omitempty"`

	// Suspects are the fewest parts that explain the slow or failed paths and the slow ranks.
	Suspects []Suspect `json:"suspects,omitempty"`
	// Inconclusive says what could hide a suspect, such as noise or too few nodes.
	Inconclusive []string `json:"inconclusive,omitempty"`

	Ranks     []Rank   `json:"ranks"`
	Straggler *int     `json:"straggler"`
	Warnings  []string `json:"warnings"`
}

// Config is the case, as resolved.
type Config struct {
	// Tokens is the most on any rank; TokensByRank is set where they differ.
	Tokens       int     `json:"tokens"`
	TokensByRank []int   `json:"tokens_by_rank,omitempty"`
	Hidden       int     `json:"hidden"`
	TopK         int     `json:"topk"`
	Experts      int     `json:"experts"`
	DType        string  `json:"dtype"`
	Protocol     string  `json:"protocol"`
	Routing      string  `json:"routing"`
	Drop         float64 `json:"drop"`
	Device       string  `json:"device"`
	// Transport joins with "+" the one inside nodes and the one between them.
	Transport string `json:"transport"`
	Warmup    int    `json:"warmup"`
	Iters     int    `json:"iters"`
	Sync      string `json:"sync"`
	Verify    string `json:"verify"`
	Cache     string `json:"cache"`
	Seed      uint64 `json:"seed"`
	Inject    string `json:"inject,omitempty"`
	// Mask is the ranks that were left out, of the steps and of every mean.
	Mask []int `json:"mask,omitempty"`

	// Fabric is "ring" or "switched" where verbs carries traffic.
	Fabric        string   `json:"fabric,omitempty"`
	NVLinkBackend string   `json:"nvlink_backend,omitempty"`
	RowsPerWrite  int      `json:"rows_per_write"`
	UseEtcd       bool     `json:"use_etcd"`
	DiscoverNICs  bool     `json:"discover_nics"`
	NICs          []string `json:"nics,omitempty"`

	// Engine is absent for the built-in one. Graph says that steps were replayed from a CUDA graph.
	Engine string `json:"engine,omitempty"`
	Graph  bool   `json:"graph,omitempty"`
	// EngineOptions are those that were given, as KEY=VALUE.
	EngineOptions []string `json:"engine_options,omitempty"`

	// Model is only a label: all that a case takes from it is in the other fields.
	Model string `json:"model,omitempty"`
	// Groups and GroupsChosen are set for grouped routing.
	Groups       int `json:"groups,omitempty"`
	GroupsChosen int `json:"groups_chosen,omitempty"`
	// TraceDigest identifies what a trace holds, whatever its file is called.
	TraceDigest string `json:"trace_digest,omitempty"`

	// These are absent with no expert map. The slots are Experts and RedundantExperts together.
	RedundantExperts int    `json:"redundant_experts,omitempty"`
	ExpertMap        string `json:"expert_map,omitempty"`
	// ExpertMapDigest identifies what a map's file holds, whatever it is called.
	ExpertMapDigest string `json:"expert_map_digest,omitempty"`
	// ExpertMapGroups is the number of groups of experts that the balancer kept whole on nodes.
	ExpertMapGroups int `json:"expert_map_groups,omitempty"`

	// Sizes are of the messages that time a path.
	Sizes []int64 `json:"sizes,omitempty"`
	// Hops limits the paths of a ring, unless it is 0.
	Hops int `json:"hops,omitempty"`
	// Window is the messages that the pairs mode keeps in flight, and absent for one.
	Window int `json:"window,omitempty"`
	// QueuePairs is absent unless it was asked for. System has the number that was used.
	QueuePairs int `json:"queue_pairs,omitempty"`

	// Test and Rounds are set in the control mode.
	Test   string `json:"test,omitempty"`
	Rounds int    `json:"rounds,omitempty"`
	// Plan is set in the elastic mode, as --plan takes it.
	Plan string `json:"plan,omitempty"`

	// Env holds the environment variables that were set for this case's ranks.
	Env map[string]string `json:"env,omitempty"`
}

// World is the size of the job and how it was started.
type World struct {
	Ranks    int    `json:"ranks"`
	Nodes    int    `json:"nodes"`
	Tasks    int    `json:"tasks"`
	Launcher string `json:"launcher"`
	// Join is how the tasks met: "mpi", "tcp", or "none" if there is only one.
	Join     string `json:"join"`
	WhyNoMPI string `json:"why_no_mpi,omitempty"`
	SlurmJob string `json:"slurm_job,omitempty"`
}

// System is what the case ran on.
type System struct {
	CPU  string `json:"cpu"`
	SIMD string `json:"simd"`
	// Emulated says that stand-ins took the place of hardware.
	Emulated bool `json:"emulated"`
	// InsideNode and BetweenNodes are the transports; empty with no such traffic.
	InsideNode   string `json:"inside_node"`
	BetweenNodes string `json:"between_nodes"`
	// Staged is the transport that got GPU memory by way of pinned host memory.
	Staged    string `json:"staged,omitempty"`
	WhyStaged string `json:"why_staged,omitempty"`
	// GPUDirect is how NIXL or verbs took device memory to the network:
	// "dma-buf" or "peermem".
	GPUDirect string `json:"gpudirect,omitempty"`
	// QueuePairs is the most that verbs had on a path.
	QueuePairs int `json:"queue_pairs,omitempty"`
	// TrafficClass and ServiceLevel are the site's, and absent where each library took its own default.
	TrafficClass *int `json:"traffic_class,omitempty"`
	ServiceLevel *int `json:"service_level,omitempty"`
	// NIXLBackend is empty unless NIXL carried traffic.
	NIXLBackend  string `json:"nixl_backend"`
	NIXLEvidence string `json:"nixl_backend_evidence,omitempty"`
	// Engine is set in the modes that dispatch and combine.
	Engine *Engine `json:"engine,omitempty"`
	// Prequantised says that tokens were quantised before dispatch, outside the clock.
	Prequantised bool `json:"prequantised,omitempty"`
	// Initiator is who starts network transfers: "host", "gpu" or "proxy".
	Initiator string             `json:"initiator"`
	Libraries map[string]Library `json:"libraries"`
	// Settings are rank 0's environment variables that tune those libraries.
	Settings map[string]string `json:"settings"`
}

// A Library is one that was opened at run time.
type Library struct {
	Path    string `json:"path"`
	Version string `json:"version"`
}

// Verified counts elements over all ranks and checks.
type Verified struct {
	Checked int64 `json:"checked"`
	Wrong   int64 `json:"wrong"`
	// Rule is "exact" if every element had to equal the reference's. Under "bounded", combined elements had
	// to be within the library's roundings of the true sum, and exact in an added step that needs no rounding.
	Rule string `json:"rule,omitempty"`
}

// Traffic counts the rows of all picks, of those that left their rank, and of
// those that left their node.
type Traffic struct {
	Logical float64 `json:"logical"`
	OffRank float64 `json:"off_rank"`
	OffNode float64 `json:"off_node"`
	// NIC is the bytes that RDMA ports sent, by their own counters, where they have some.
	NIC *float64 `json:"nic,omitempty"`
	// These count as other tools do, whatever the protocol moved: one copy for
	// each pick (which is Logical), each (token, rank) and each (token, node).
	ByPick float64 `json:"by_pick"`
	ByRank float64 `json:"by_rank"`
	ByNode float64 `json:"by_node"`
}
