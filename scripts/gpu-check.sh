#!/usr/bin/env bash
# Checks epbench on this machine's GPUs and NICs. It needs only the built binary and tar.
#
# usage: gpu-check.sh [EPBENCH]
#
# It times the kernels on each GPU. Then, with a rank on every GPU, it runs both
# protocols, the control plane and a killed rank over CUDA IPC, NIXL and NCCL, and
# again out through the NICs and back, with verbs too. It does the like for the resident
# engine, and sets its step beside other engines'. It runs each library that
# `epbench engines` finds, beside its own benchmark if GPU_CHECK_BENCHMARK_<ENGINE> is the
# command for that. It exits with 1 if anything failed or was staged through the host
# without need, and with 3 if all was right but a speed target was missed. It leaves one
# archive to attach to a bug report.
set -uo pipefail

beside=$(dirname "$0")/../epbench # in a checkout or an archive
[[ -x $beside ]] || beside=epbench
epbench=${1:-$beside}
archive=${GPU_CHECK_ARCHIVE:-gpu-check-$(uname -n)-$(date +%Y%m%d-%H%M%S).tar.gz}
# A kernel's least share of a copy's speed, by engine.
declare -A kernel_target=([builtin]=70 [resident]=85)
# The resident engine's longest step, as a share of another engine's.
declare -A step_target=([builtin]=50 [nixl-ep]=100)
# How far a library's step may be from its own benchmark's, in percent.
benchmark_target=5
# Smaller values make a quick check, to which the targets do not apply.
step_tokens=${GPU_CHECK_STEP_TOKENS:-128}
kernel_tokens=${GPU_CHECK_KERNEL_TOKENS:-4096}
iters=${GPU_CHECK_ITERS:-100}

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
results=$work/gpu-check
mkdir "$results"
shape=(--format=table --device=cuda --hidden=7168 --topk=8 --experts-per-rank=36 --warmup=2 --iters="$iters"
	--output="$results/records.jsonl")

summary=()
code=0

# note VERDICT WHAT
note() { summary+=("$(printf '%-8s %s' "$1" "$2")"); }

fail() {
	note FAILED "$1"
	code=1
}

# judge MISSED WHAT TARGET notes a figure, and whether it missed its target.
judge() {
	if ((kernel_tokens >= 4096 && $1)); then
		note SLOW "$2 (the target is $3%)"
		((code == 1)) || code=3
	else
		note ok "$2"
	fi
}

# line_after TEXT WORDS prints the rest of the first line of TEXT that has WORDS.
line_after() {
	local rest=${1#*"$2"}
	printf '%s' "${rest%%$'\n'*}"
}

# run WHAT FLAG... leaves all that epbench printed in $output, and returns its exit code.
run() {
	local status=0
	printf '\n== %s\n' "$1"
	shift
	output=$("$epbench" "${shape[@]}" "$@" 2>&1) || status=$?
	printf '%s\n' "$output"
	return "$status"
}

# check WHAT FLAG... runs cases that must pass.
check() {
	local what=$1 status=0 why staged="is staged through pinned host memory: "
	run "$@" || status=$?
	if ((status != 0)); then
		why=$(line_after "$(grep -v 'epbench: warning:' <<<"$output")" 'epbench: ')
		# What depends on a library's release is refused by its adapter, and so not with exit code 2.
		if [[ -n ${may_refuse:-} && ($status$why == 2*--engine=*"does not "* || $why == *"ValueError: "*"does not take "*) ]]; then
			note skipped "$what: $why"
		else
			fail "$what (exit $status): $why"
		fi
		return 1
	fi
	if [[ $output == *"although the hardware has GPUDirect"* ]]; then
		fail "$what: staged through the host: $(line_after "$output" "$staged")"
	elif [[ $output == *"$staged"* ]]; then
		note STAGED "$what: $(line_after "$output" "$staged")"
	else
		note ok "$what"
	fi
}

# usable LIBRARY says whether doctor could load it, and notes why not.
usable() {
	[[ $node != *"  $1: not usable"* ]] && return
	note skipped "$1: $(line_after "$node" "  $1: not usable: ")"
	return 1
}

# check_kernels NAME UUID ENGINE sets each kernel on one GPU beside a copy.
check_kernels() {
	local line target=${kernel_target[$3]}
	CUDA_VISIBLE_DEVICES=$2 check "$1: kernels at $kernel_tokens tokens" --engine="$3" --num-processes=1 --tokens="$kernel_tokens" || return
	if [[ $output == *emulated* ]]; then
		note skipped "$1: the kernels' target: it is emulated"
		return
	fi
	if [[ $output != *"scatter kernel"*"device-to-device"*"reduce kernel"*"device-to-device"* ]]; then
		fail "$1: the kernels or their copies were not timed"
	fi
	while read -r line; do
		[[ $line =~ \ kernel\ .*\ ([0-9]+)%\ of ]] || continue
		judge $((BASH_REMATCH[1] < target)) "$1: ${line#\# }" "$target"
	done <<<"$output"
}

# time_step ENGINE TOKENS FLAG... leaves one rank's median step in $micros.
time_step() {
	local what="$1, 1 rank, $2 tokens"
	check "$what" --engine="$1" --num-processes=1 --tokens="$2" "${@:3}" || return
	micros=$(awk '$1 == "e2e" { print $8 }' <<<"$output")
	[[ $micros =~ ^[0-9.]*[1-9][0-9.]*$ ]] && return
	fail "$what: the table has no step"
	return 1
}

# check_resident_speed sets the resident engine's step beside other engines', each from a graph if it can be.
check_resident_speed() {
	local tokens own rival flags percent rivals=(builtin)
	if [[ $engines == *'"name":"nixl-ep","available":true'* ]]; then
		rivals+=(nixl-ep)
	else
		note skipped "resident beside nixl-ep: epbench engines does not find it"
	fi
	for tokens in $(printf '%s\n' 1 "$step_tokens" | uniq); do
		time_step resident "$tokens" --graph || return
		if [[ $output == *emulated* ]]; then
			note skipped "resident: the steps' targets: the GPU is emulated"
			return
		fi
		own=$micros
		for rival in "${rivals[@]}"; do
			flags=()
			[[ $rival == builtin ]] || flags=(--graph)
			time_step "$rival" "$tokens" "${flags[@]}" || continue
			# It is rounded up, so that a near miss is a miss.
			percent=$(awk -v own="$own" -v rival="$micros" 'BEGIN { p = 100 * own / rival; print int(p) + (p > int(p)) }')
			judge $((percent > ${step_target[$rival]})) \
				"resident, $tokens tokens: $own us, $percent% of $rival's $micros us" "${step_target[$rival]}"
		done
	done
}

# check_resident NAME FLAG... runs the resident engine over one way between the ranks. A fault
# in the order of stores may be rare, so many steps are checked.
check_resident() {
	local name="resident over $1, $ranks ranks"
	shift
	local flags=(--engine=resident --num-processes="$ranks" --tokens="$step_tokens" "$@")
	check "$name: every step checked" "${flags[@]}" --verify=each || return
	check "$name: steps from a graph" "${flags[@]}" --graph
	check_kill_is_named "$name" "${flags[@]}"
}

# check_kill_is_named NAME FLAG... is for what cannot outlive a rank: the run must end and name it.
check_kill_is_named() {
	local status=0
	run "$1: a killed rank" "${@:2}" --inject=kill:1 || status=$?
	if [[ $status == 1 && $output =~ epbench:\ rank\ 1\ .*SIGKILL ]]; then
		note ok "$1: a killed rank"
	else
		fail "$1: a killed rank was not named (exit $status)"
	fi
}

# check_path NAME FLAG... takes one way between the ranks through its paces.
check_path() {
	local name="$1, $ranks ranks"
	shift
	local flags=(--num-processes="$ranks" --tokens="$step_tokens" "$@")
	check "$name: steps" "${flags[@]}" --protocol=ll,ht || return
	check "$name: control plane" "${flags[@]}" --mode=control --rounds=2
	if [[ $* != *nccl* ]]; then
		check "$name: a killed rank" "${flags[@]}" --mode=elastic --plan='[[0,1],[0,-1],[0,1]]'
	else
		check_kill_is_named "$name" "${flags[@]}"
	fi
}

check_inside_node() {
	check "shm, $ranks ranks: other payloads, cold cache" --transport=shm --num-processes="$ranks" --tokens="$step_tokens" \
		--dtype=fp8-pow2,bf16 --cache=cold
	check_path shm --transport=shm
	check_resident shm --transport=shm
	local transport
	for transport in "${libraries[@]}"; do
		check_path "$transport" --transport="$transport"
	done
}

# check_loopback sends the rows out through the node's NICs and back, which tries GPUDirect with no second node.
check_loopback() {
	if ! grep -q '^  RDMA device: .*\bACTIVE\b' <<<"$node"; then
		note skipped "loopback through the NICs: no RDMA port is active"
		return
	fi
	local require=gpudirect transport
	[[ $node != *"  GPUDirect RDMA: none"* ]] || require=rdma
	if grep -q '^  RDMA device: [^,]*, efa\b' <<<"$node"; then
		note skipped "verbs: EFA has no RC queue pairs"
	elif usable verbs; then
		check_path "verbs loopback" --transport=verbs --require="$require"
		check_resident "verbs loopback" --transport=verbs --require="$require"
	fi
	for transport in "${libraries[@]}"; do
		local flags=(--transport="$transport" --nvlink-backend=none)
		if [[ $transport == nccl ]]; then
			flags+=(--require=rdma) # it does not say whether it used GPUDirect
		else
			flags+=(--require="$require")
		fi
		check_path "$transport loopback" "${flags[@]}"
		[[ $transport == nccl ]] || check_resident "$transport loopback" "${flags[@]}"
		check "$transport loopback, $ranks ranks: nearest NICs" --num-processes="$ranks" --tokens="$step_tokens" "${flags[@]}" --discover-nics
	done
}

# mean_of prints the mean of the numbers that end the lines of its input, or nothing.
mean_of() { grep -oE '[0-9.]+$' | awk '{ sum += $1 } END { if (sum > 0) printf "%.2f", sum / NR }'; }

# check_benchmark ENGINE RANKS compares the mean over ranks of each one's mean step with that of the
# library's test_low_latency.py, which flushes the L2 cache before each step.
check_benchmark() {
	local variable=GPU_CHECK_BENCHMARK_${1^^} what="$1 beside its own benchmark" theirs ours missed
	variable=${variable//-/_}
	if [[ -z ${!variable:-} ]]; then
		note skipped "$what: $variable is not set"
		return
	fi
	printf '\n== %s\n' "$what"
	output=$(timeout 1800 bash -c \
		"${!variable} --num-tokens $step_tokens --hidden 7168 --num-topk 8 --num-experts $((36 * $2))" 2>&1)
	printf '%s\n' "$output"
	theirs=$(grep -oE 'Dispatch \+ combine bandwidth: [^,]*, avg_t=[0-9.]+' <<<"$output" | mean_of)
	if [[ -z $theirs ]]; then
		fail "$what: $variable printed no avg_t for dispatch + combine"
		return
	fi
	check "$1: steps with a cold cache" --engine="$1" --num-processes="$2" --tokens="$step_tokens" \
		--cache=cold --warmup=50 --format=json || return
	if [[ $output == *'"emulated":true'* ]]; then
		note skipped "$what: it is emulated"
		return
	fi
	ours=$(grep -oE '"mean_us":[0-9.]+' <<<"$output" | mean_of)
	missed=$(awk -v ours="$ours" -v theirs="$theirs" -v most="$benchmark_target" \
		'BEGIN { off = 100 * (ours - theirs); print (off > most * theirs || -off > most * theirs) }')
	judge "$missed" "$what: $ours us against $theirs us" "within $benchmark_target"
}

# check_libraries RANKS runs each engine that needs Python, with a rank on each GPU. Their
# known faults were rare, so every step is checked. What one refuses is skipped.
check_libraries() {
	local line lines engine protocol name flags may_refuse=1
	mapfile -t lines <<<"$engines"
	for line in "${lines[@]}"; do
		[[ $line =~ \"name\":\"([^\"]+) ]] || continue
		engine=${BASH_REMATCH[1]}
		[[ $engine != builtin && $engine != resident ]] || continue
		if [[ $line != *'"available":true'* ]]; then
			line=$(line_after "$line" '"why":"')
			note skipped "$engine: ${line%%\",\"*}"
			continue
		fi
		for protocol in ll ht; do
			name="$engine, $protocol, $1 ranks"
			flags=(--engine="$engine" --protocol="$protocol" --num-processes="$1" --tokens="$step_tokens")
			check "$name: every step checked" "${flags[@]}" --verify=each || continue
			check "$name: steps from a graph" "${flags[@]}" --graph
			(($1 == 1)) || check_kill_is_named "$name" "${flags[@]}"
		done
		[[ $engine != deepep && $engine != uccl-ep ]] || check_benchmark "$engine" "$1"
	done
}

check_machine() {
	local gpus index
	mapfile -t gpus < <(grep '^  GPU: ' <<<"$node" | grep -oE '(GPU|MIG)-[0-9a-f-]{36}')
	if ((${#gpus[@]} == 0)); then
		fail "$epbench sees no GPU"
		echo "gpu-check.sh: $epbench sees no GPU" >&2
		return
	fi
	ranks=$((${#gpus[@]} > 1 ? ${#gpus[@]} : 2))
	libraries=()
	usable nixl && libraries+=(nixl)
	if ((${#gpus[@]} == 1)); then
		note skipped "nccl: it needs a GPU for each of two ranks"
	elif usable nccl; then
		libraries+=(nccl)
	fi

	for index in "${!gpus[@]}"; do
		check_kernels "GPU $index" "${gpus[index]}" builtin
	done
	check_kernels "resident on GPU 0" "${gpus[0]}" resident
	# Steps that wait for the host let epbench hold the GPU's timer closely to the host's clock.
	check "resident: the GPU's timer" --engine=resident --num-processes=1 --tokens=1 --inject=delay:0:5ms
	check_resident_speed
	check_inside_node
	check_loopback
	check_libraries "${#gpus[@]}"
}

main() {
	node=$("$epbench" doctor --format=table)
	printf '%s\n' "$node"
	engines=$("$epbench" engines --format=json | tee "$results/engines.jsonl")
	check_machine
	printf '\n== summary\n'
	printf '%s\n' "${summary[@]}" | tee "$results/summary.txt"
	return "$code"
}

"$epbench" version >"$results/version.txt" 2>&1
"$epbench" doctor --format=json >"$results/doctor.json" 2>/dev/null
if command -v nvidia-smi >/dev/null; then
	{ timeout 60 nvidia-smi topo -m; timeout 60 nvidia-smi -q; } >"$results/nvidia-smi.txt" 2>&1
fi
main | tee "$results/log.txt"
code=${PIPESTATUS[0]}
tar -C "$work" -czf - gpu-check >"$archive" || exit 1
printf '\nTo report a problem, attach %s\n' "$archive"
exit "$code"
