#!/usr/bin/env bash
# Installs NVIDIA's NIXL wheel into build/nixl for the tests, and beside it the
# C header of the same version, which the wheel lacks.
set -euo pipefail

version=1.5.1
build=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/build
target=$build/nixl

install_wheel() {
	mkdir -p "$build"
	# Staged, so that an interrupted install never passes for a whole one.
	staging=$(mktemp -d "$build/nixl.XXXXXX")
	trap 'rm -rf "$staging"' EXIT
	# Its dependencies are PyTorch and all of CUDA, and the C API needs neither.
	python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
		--only-binary :all: --target "$staging/nixl" "nixl-cu12==$version"
	rm -rf "$target"
	mv "$staging/nixl" "$target"
}

# `cargo info` unpacks a crate into Cargo's cache, without its dependencies.
install_header() {
	(cd / && cargo info --quiet "nixl-sys@$version" >/dev/null) || return
	local headers=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"nixl-sys-$version/wrapper.h")
	cp "${headers[0]}" "$target/wrapper.h"
}

[[ -d $target/nixl_cu12-$version.dist-info ]] || install_wheel
[[ -f $target/wrapper.h ]] || install_header ||
	echo "$0: NIXL is installed, but the test against its header needs cargo 1.82 or later" >&2
