#!/usr/bin/env bash
# Installs what the kernels and their tests need into build/, from conda-forge.
# Building epbench needs none of it.
#
#   build/cuda        nvcc and cuda.h. Their version is the oldest driver that
#                     can load the PTX; nvcc accepts no g++ newer than this one.
#   build/cuda-ptxas  an assembler that knows the newest GPUs
#   build/nccl        nccl.h, without the CUDA libraries that its package asks for
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/conda.sh
. scripts/conda.sh
build=$PWD/build

case $(uname -m) in
x86_64) platform=linux-64 ;;
*) platform=linux-$(uname -m) ;;
esac

conda_install cuda cuda-nvcc-tools=12.2.140 cuda-nvcc-impl=12.2.140 cuda-cudart-dev=12.2.140 "gxx_impl_$platform=12"
conda_install cuda-ptxas cuda-nvcc-tools=13.0.88
conda_install nccl --no-deps nccl=2.27.3.1

# The folder's real name depends on the processor.
ln -sfnr "$(dirname "$build"/cuda/targets/*/include/cuda.h)" "$build/cuda/headers"
