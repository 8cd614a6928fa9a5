#!/usr/bin/env bash
# Regenerates the PTX that epbench embeds. With --check it changes nothing, and
# fails unless the committed PTX is current and assembles for each GPU.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $* != "" && $* != --check ]]; then
	echo "usage: ptx.sh [--check]" >&2
	exit 2
fi

scripts/install-cuda.sh
package=internal/device/cuda

compile() {
	build/cuda/bin/nvcc --ptx --std=c++17 --Werror=all-warnings --gpu-architecture="compute_$1" \
		--compiler-bindir="$PWD/build/cuda/bin/$(uname -m)-conda-linux-gnu-g++" \
		--output-file="$2/kernels_$1.ptx" "$package/kernels.cu"
}

assemble() {
	build/cuda-ptxas/bin/ptxas --warn-on-spills --warn-on-local-memory-usage --warning-as-error \
		--gpu-name="sm_$2" --output-file="$scratch/kernels.cubin" "$package/kernels_$1.ptx"
}

if [[ $* == "" ]]; then
	compile 80 "$package"
	compile 89 "$package"
	exit
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for capability in 80 89; do
	compile "$capability" "$scratch"
	if ! cmp --quiet {"$package","$scratch"}/"kernels_$capability.ptx"; then
		echo "ptx.sh: $package/kernels_$capability.ptx is stale; run scripts/ptx.sh" >&2
		exit 1
	fi
done
assemble 80 80
for gpu in 90 100 121; do
	assemble 89 "$gpu"
done
