#!/usr/bin/env bash
# Checks epbench on this machine's GPUs and NICs. It needs only the built binary and tar.
#
# usage: gpu-check.sh [EPBENCH]
#
# It times the kernels on each GPU. Then, with a rank on every GPU, it runs both
# protocols, the control plane and a killed rank over CUDA IPC, NIXL and NCCL, and
# again out through the NICs and back, with verbs too. It exits with 1 if anything
# failed or was staged through the host without need, and with 3 if all was right
# but a kernel missed its target. It leaves one archive to attach to a bug report.
set -uo pipefail

beside=$(dirname "$0")/../epbench # in a checkout or an archive
[[ -x $beside ]] || beside=epbench
epbench=${1:-$beside}
archive=${GPU_CHECK_ARCHIVE:-gpu-check-$(uname -n)-$(date +%Y%m%d-%H%M%S).tar.gz}
target_percent=70
# Smaller values make a quick check, to which the target does not apply.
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
	local what=$1 status=0 staged="is staged through pinned host memory: "
	run "$@" || status=$?
	if ((status != 0)); then
		fail "$what (exit $status): $(line_after "$(grep -v 'epbench: warning:' <<<"$output")" 'epbench: ')"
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

# check_kernels INDEX UUID sets each kernel on one GPU beside a copy.
check_kernels() {
	local line percent
	CUDA_VISIBLE_DEVICES=$2 check "GPU $1: kernels at $kernel_tokens tokens" --num-processes=1 --tokens="$kernel_tokens" || return
	if [[ $output == *emulated* ]]; then
		note skipped "GPU $1: the kernels' target: it is emulated"
		return
	fi
	if [[ $output != *"scatter kernel"*"device-to-device"*"reduce kernel"*"device-to-device"* ]]; then
		fail "GPU $1: the kernels or their copies were not timed"
	fi
	while read -r line; do
		[[ $line =~ \ kernel\ .*\ ([0-9]+)%\ of ]] || continue
		percent=${BASH_REMATCH[1]}
		if ((kernel_tokens >= 4096 && percent < target_percent)); then
			note SLOW "GPU $1: ${line#\# } (the target is $target_percent%)"
			((code == 1)) || code=3
		else
			note ok "GPU $1: ${line#\# }"
		fi
	done <<<"$output"
}

# check_path NAME FLAG... takes one way between the ranks through its paces.
check_path() {
	local name="$1, $ranks ranks" status=0
	shift
	local flags=(--num-processes="$ranks" --tokens="$step_tokens" "$@")
	check "$name: steps" "${flags[@]}" --protocol=ll,ht || return
	check "$name: control plane" "${flags[@]}" --mode=control --rounds=2
	if [[ $* != *nccl* ]]; then
		check "$name: a killed rank" "${flags[@]}" --mode=elastic --plan='[[0,1],[0,-1],[0,1]]'
		return
	fi
	# NCCL cannot outlive a rank, so the run must end and name it.
	run "$name: a killed rank" "${flags[@]}" --inject=kill:1 || status=$?
	if [[ $status == 1 && $output =~ epbench:\ rank\ 1\ .*SIGKILL ]]; then
		note ok "$name: a killed rank"
	else
		fail "$name: a killed rank was not named (exit $status)"
	fi
}

check_inside_node() {
	check "shm, $ranks ranks: other payloads, cold cache" --transport=shm --num-processes="$ranks" --tokens="$step_tokens" \
		--dtype=fp8-pow2,bf16 --cache=cold
	check_path shm --transport=shm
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
	fi
	for transport in "${libraries[@]}"; do
		local flags=(--transport="$transport" --nvlink-backend=none)
		if [[ $transport == nccl ]]; then
			flags+=(--require=rdma) # it does not say whether it used GPUDirect
		else
			flags+=(--require="$require")
		fi
		check_path "$transport loopback" "${flags[@]}"
		check "$transport loopback, $ranks ranks: nearest NICs" --num-processes="$ranks" --tokens="$step_tokens" "${flags[@]}" --discover-nics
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
		check_kernels "$index" "${gpus[index]}"
	done
	check_inside_node
	check_loopback
}

main() {
	node=$("$epbench" doctor --format=table)
	printf '%s\n' "$node"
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
