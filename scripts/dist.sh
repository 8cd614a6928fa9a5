#!/usr/bin/env bash
# Builds the release archives, whose binaries need nothing but glibc 2.28.
#
#   scripts/dist.sh FOLDER [amd64] [arm64]
#
# The compilers come from conda-forge, with the headers and stubs of that glibc.
set -euo pipefail
folder=$(realpath -m "${1:?usage: dist.sh FOLDER [amd64] [arm64]}")
shift
architectures=("$@")
((${#architectures[@]})) || architectures=(amd64 arm64)
cd "$(dirname "$0")/.."
# shellcheck source=scripts/conda.sh
. scripts/conda.sh

glibc=2.28
version=$(sed -n 's/^const Number = "\(.*\)"$/\1/p' internal/version/version.go)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# compile ARCHITECTURE FILE
compile() {
	local platform triplet
	case $1 in
	amd64) platform=linux-64 triplet=x86_64-conda-linux-gnu ;;
	arm64) platform=linux-aarch64 triplet=aarch64-conda-linux-gnu ;;
	*) echo "dist.sh: $1 is neither amd64 nor arm64" >&2 && exit 2 ;;
	esac
	conda_install "gcc-$1" "gcc_impl_$platform=14.3" "sysroot_$platform=$glibc"
	local cc=$PWD/build/gcc-$1/bin/$triplet-gcc
	# Its specs would write its own folder into the binary's library path.
	rm -f "$(dirname "$("$cc" -print-libgcc-file-name)")/specs"
	CC=$cc GOARCH=$1 CGO_ENABLED=1 go build -trimpath -o "$2" -ldflags "-s -X epbench/internal/version.commit=${COMMIT:-}" .
}

mkdir -p "$folder"
for architecture in "${architectures[@]}"; do
	name=epbench-$version-linux-$architecture
	compile "$architecture" "$work/$name/epbench"
	cp -r README.md docs "$work/$name"
	mkdir "$work/$name/scripts"
	cp -r scripts/batch scripts/kubernetes scripts/monitoring scripts/gpu-check.sh "$work/$name/scripts"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$folder/$name.tar.gz" "$name"
done
cd "$folder"
sha256sum epbench-"$version"-linux-*.tar.gz | tee SHA256SUMS
