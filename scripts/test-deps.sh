#!/usr/bin/env bash
# Installs what the tests need, and does nothing where it is there already.
# What it cannot install it names, and the tests that need it are skipped.
# With CI set, that is a failure instead.
set -euo pipefail

cd "$(dirname "$0")/.."
# shellcheck source=scripts/conda.sh
. scripts/conda.sh
missing=0
updated=0

# skip WHAT WHY
skip() {
	echo "test-deps: tests that need $1 will be skipped: $2" >&2
	missing=1
}

can_be_root() {
	[[ $(id -u) == 0 ]] || sudo -n true 2>/dev/null
}

as_root() {
	if [[ $(id -u) == 0 ]]; then "$@"; else sudo -n "$@"; fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
}

update_once() {
	((updated)) || { apt_get update && updated=1; }
}

# from_apt PACKAGE...
from_apt() {
	local package absent=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || absent+=("$package")
	done
	if ((${#absent[@]} == 0)); then
		return
	elif ! command -v apt-get >/dev/null; then
		skip "${absent[*]}" "there is no apt-get, so install them another way"
	elif ! can_be_root; then
		skip "${absent[*]}" "installing takes root or sudo without a password"
	elif ! { update_once && apt_get install -y --no-install-recommends "${absent[@]}"; }; then
		skip "${absent[*]}" "apt-get failed"
	fi
}

# from_conda FOLDER PACKAGE VERSION
from_conda() {
	conda_install "$1" "$2=$3" || skip "$2 $3" "it could not be installed"
}

debian_mpis() { from_apt openmpi-bin libopenmpi-dev mpich libmpich-dev; }
netpipe() { from_apt netpipe-openmpi; }
private_network() { from_apt iproute2; }
shell_linter() { from_apt shellcheck; }
mpich5() { from_conda mpich5 mpich 5.0.2; }
openmpi5() { from_conda openmpi5 openmpi 5.0.11; }

# The build for CPUs is a fifth of the size of one for CUDA. mypy and ruff are for make lint.
pytorch() {
	conda_install torch python=3.12 'pytorch=2.13.0=cpu_generic*' numpy=2.5.4 mypy=1.20.0 ruff=0.16.9 ||
		skip PyTorch "it could not be installed"
}

static_libraries() { from_apt libhwloc-dev libucx-dev libnuma-dev; }
shells() { from_apt zsh fish; }

browser() { from_apt chromium; }

# unpack_server NAME PACKAGE... unpacks Debian's packages into build/NAME, unless the program NAME is there.
# Installing them instead would start a service on this machine.
unpack_server() {
	local name=$1 archive
	shift
	[[ ! -x build/$name/usr/bin/$name ]] || return 0
	rm -rf "build/$name"
	mkdir -p "build/$name"
	(
		cd "build/$name" || exit
		apt-get -qq download "$@" || { update_once && apt-get -qq download "$@"; } || exit
		for archive in *.deb; do
			dpkg --extract "$archive" . && rm "$archive" || exit
		done
	) || skip "$name" "Debian's $* could not be unpacked"
}

etcd_server() { unpack_server etcd etcd-server; }
prometheus_server() { unpack_server prometheus prometheus prometheus-node-exporter; }
pandas() { conda_install pandas python=3.12 pandas=3.0.6 || skip pandas "it could not be installed"; }

nixl_wheel() {
	python3 -m pip --version >/dev/null 2>&1 || from_apt python3-pip
	scripts/install-nixl.sh || skip NIXL "its wheel could not be installed"
}

mooncake_wheel() { scripts/install-mooncake.sh || skip Mooncake "its wheel could not be installed"; }

# Kubernetes keeps its OpenAPI files in its source, of which only these two are kept here.
kubernetes_schema() {
	local version=v1.34.1 cache
	[[ ! -f build/kubernetes/$version ]] || return 0
	cache=$(mktemp --directory)
	mkdir -p build/kubernetes
	{
		(cd "$cache" && GOMODCACHE=$cache/modules go mod download -modcacherw "k8s.io/kubernetes@$version") &&
			install -m 644 "$cache/modules/k8s.io/kubernetes@$version"/api/openapi-spec/v3/{api,apis__batch}__v1_openapi.json build/kubernetes &&
			touch "build/kubernetes/$version"
	} || skip "Kubernetes' schema" "its source could not be downloaded"
	rm -rf "$cache"
}

gpu_stand_ins() {
	command -v "${CXX:-g++}" >/dev/null || from_apt g++
	if ! scripts/install-cuda.sh; then
		skip "a stand-in for a GPU" "CUDA's headers could not be installed"
	elif ! make --silent --jobs="$(nproc)" fakes; then
		skip "a stand-in for a GPU" "the stand-ins could not be built"
	fi
}

slurm() {
	if [[ $(id -u) != 0 ]]; then
		skip Slurm "its private cluster takes root"
	elif ! scripts/slurm-rig.sh --install; then
		skip Slurm "it could not be unpacked"
	fi
}

soft_roce() {
	from_apt libibverbs-dev
	[[ $(uname -m) == x86_64 ]] || return 0 # the guests run this machine's programs
	from_apt qemu-system-x86 xz-utils procps ibverbs-providers ibverbs-utils perftest jq
	if [[ $(id -u) != 0 ]]; then
		skip soft-RoCE "its guests' private network takes root"
	elif ! scripts/roce-rig.sh install; then
		skip soft-RoCE "a kernel could not be unpacked"
	fi
}

arm64_tools() {
	# On arm64 itself the native compiler serves.
	[[ $(uname -m) == aarch64 ]] || from_apt qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
}

debian_mpis
netpipe
private_network
shell_linter
arm64_tools
mpich5
openmpi5
static_libraries
shells
etcd_server
prometheus_server
pandas
browser
nixl_wheel
pytorch
mooncake_wheel
kubernetes_schema
gpu_stand_ins
slurm
soft_roce

if ((missing)) && [[ -n ${CI:-} ]]; then
	echo "test-deps: CI must not skip tests" >&2
	exit 1
fi
