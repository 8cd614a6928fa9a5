#!/usr/bin/env bash
# Checks epbench on this machine's GPUs. It needs only the built binary.
#
# usage: gpu-check.sh [EPBENCH]
#
# It runs verified steps and the control plane with 1, 2 and 4 ranks, over CUDA
# IPC and, where they are installed, NIXL and NCCL. Then it sets each kernel's
# bandwidth beside a device-to-device copy. It exits with 1 if anything failed,
# and with 3 if all was right but a kernel missed its target.
set -uo pipefail

beside=$(dirname "$0")/../epbench # in a checkout or an archive
[[ -x $beside ]] || beside=epbench
epbench=${1:-$beside}
target_percent=70
# Smaller values make a quick check, to which the target does not apply.
step_tokens=${GPU_CHECK_STEP_TOKENS:-128}
kernel_tokens=${GPU_CHECK_KERNEL_TOKENS:-4096}
iters=${GPU_CHECK_ITERS:-100}
shape=(--format=table --device=cuda --hidden=7168 --topk=8 --experts-per-rank=36)

summary=()
code=0

# note VERDICT WHAT
note() { summary+=("$(printf '%-8s %s' "$1" "$2")"); }

# check WHAT FLAG... leaves what epbench printed in $output.
check() {
	local what=$1 status=0
	shift
	printf '\n== %s\n' "$what"
	output=$("$epbench" "${shape[@]}" "$@") || status=$?
	printf '%s\n' "$output"
	if ((status != 0)); then
		note FAILED "$what (exit $status)"
		code=1
		return 1
	fi
	if [[ $output == *"is staged through"* ]]; then
		# The data was right, but device memory, which this is here to try, was not used.
		local why=${output#*is staged through*: }
		note STAGED "$what: ${why%%$'\n'*}"
	else
		note ok "$what"
	fi
}

check_transport() {
	local transport=$1 ranks
	for ranks in 1 2 4; do
		if [[ $transport == nccl ]] && ((ranks > gpus)); then
			note skipped "nccl, $ranks ranks: it needs a GPU for each"
			continue
		fi
		local flags=(--transport="$transport" --num-processes="$ranks" --tokens="$step_tokens" --warmup=2)
		check "$transport, $ranks ranks: steps" "${flags[@]}" --dtype=fp8,fp8-pow2,bf16 --iters="$iters"
		check "$transport, $ranks ranks: control plane" "${flags[@]}" --mode=control --rounds=2
	done
}

check_kernels() {
	local line percent
	check "kernels at $kernel_tokens tokens" --num-processes=1 --tokens="$kernel_tokens" --iters="$iters" || return
	if [[ $output == *emulated* ]]; then
		note skipped "the kernels' target: the GPUs are emulated"
		return
	fi
	if [[ $output != *"scatter kernel"*"device-to-device"*"reduce kernel"*"device-to-device"* ]]; then
		note FAILED "the kernels or their copies were not timed"
		code=1
	fi
	while read -r line; do
		[[ $line =~ \ kernel\ .*\ ([0-9]+)%\ of ]] || continue
		percent=${BASH_REMATCH[1]}
		if ((kernel_tokens >= 4096 && percent < target_percent)); then
			note SLOW "${line#\# } (the target is $target_percent%)"
			((code == 1)) || code=3
		else
			note ok "${line#\# }"
		fi
	done <<<"$output"
}

node=$("$epbench" doctor --format=table)
printf '%s\n' "$node"
gpus=$(grep -c '^  GPU: ' <<<"$node")
if ((gpus == 0)); then
	echo "gpu-check.sh: $epbench sees no GPU" >&2
	exit 1
fi

check_transport shm
for transport in nixl nccl; do
	if [[ $node == *"  $transport: not usable"* ]]; then
		why=${node#*"  $transport: not usable: "}
		note skipped "$transport: ${why%%$'\n'*}"
	else
		check_transport "$transport"
	fi
done
check_kernels

printf '\n== summary\n'
printf '%s\n' "${summary[@]}"
exit "$code"
