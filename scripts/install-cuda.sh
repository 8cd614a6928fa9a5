#!/usr/bin/env bash
# Installs what the kernels and their tests need into build/, from conda-forge.
# Building epbench needs none of it.
#
#   build/cuda        nvcc and cuda.h. Their version is the oldest driver that
#                     can load the PTX; nvcc accepts no g++ newer than this one.
#   build/cuda-ptxas  an assembler that knows the newest GPUs
#   build/nccl        nccl.h, without the CUDA libraries that its package asks for
set -euo pipefail
build=$(cd "$(dirname "$0")/.." && pwd)/build

install_packages() {
	local prefix=$build/$1
	shift
	if [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]]; then
		return
	fi
	if ! command -v micromamba >/dev/null; then
		echo "install-cuda.sh: needs micromamba on the PATH" >&2
		exit 1
	fi
	rm -rf "$prefix"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
	echo "$*" >"$prefix/.packages"
}

case $(uname -m) in
x86_64) platform=linux-64 ;;
*) platform=linux-$(uname -m) ;;
esac

install_packages cuda cuda-nvcc-tools=12.2.140 cuda-nvcc-impl=12.2.140 cuda-cudart-dev=12.2.140 "gxx_impl_$platform=12"
install_packages cuda-ptxas cuda-nvcc-tools=13.0.88
install_packages nccl --no-deps nccl=2.27.3.1

# The folder's real name depends on the processor.
ln -sfn "$(dirname "$build"/cuda/targets/*/include/cuda.h)" "$build/cuda/headers"
