#!/usr/bin/env bash
# Builds a fully static epbench around Debian's MPICH.
#
#   scripts/build-static.sh FILE
set -euo pipefail
output=$(realpath -m "${1:?usage: build-static.sh FILE}")
cd "$(dirname "$0")/.."

libraries=(mpich hwloc ucp uct ucs ucm numa)
for library in "${libraries[@]}"; do
	if [[ ! -f $("${CC:-cc}" -print-file-name="lib$library.a") ]]; then
		echo "build-static.sh: there is no lib$library.a; run: apt-get install libmpich-dev libhwloc-dev libucx-dev libnuma-dev" >&2
		exit 1
	fi
done

linking=(
	-static
	# go-nvml asks for both, and with the first a static program crashes as it starts.
	'-Wl,--no-export-dynamic'
	# UCX starts in constructors, which nothing else would pull out of its archives.
	'-Wl,--undefined=ucp_global_init,--undefined=uct_init,--undefined=ucs_init'
	'-Wl,--start-group' "${libraries[@]/#/-l}" -lm '-Wl,--end-group'
)
go build -tags static,netgo,osusergo -o "$output" \
	-ldflags "-X epbench/internal/version.commit=${COMMIT:-} -linkmode external -extldflags '${linking[*]}'" .
