#!/usr/bin/env bash
# Installs the Python files of Mooncake's wheel into build/mooncake. The tests run its
# fallback, which is plain torch, over a stand-in for its extension.
set -euo pipefail

version=0.3.14
build=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/build
target=$build/mooncake

[[ ! -d $target/mooncake_transfer_engine_cuda13-$version.dist-info ]] || exit 0
mkdir -p "$build"
# Staged, so that an interrupted install never passes for a whole one.
staging=$(mktemp -d "$build/mooncake.XXXXXX")
trap 'rm -rf "$staging"' EXIT
# No compiled file is kept, so one platform's wheel serves all.
python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --only-binary :all: \
	--platform manylinux_2_28_x86_64 --python-version 3.12 --target "$staging/mooncake" \
	"mooncake-transfer-engine-cuda13==$version"
find "$staging/mooncake" -type f ! -name '*.py' ! -path '*.dist-info/*' -delete
rm -rf "$target"
mv "$staging/mooncake" "$target"
