#!/usr/bin/env bash
# Makes docs/report.png from real measurements: the same sweep on four short
# "nights", on the last of which UCX is told to use TCP. Run it on a quiet
# machine, through scripts/offline.sh, after `make test`.
set -euo pipefail

cd "$(dirname "$0")/.."
out=$PWD/build/picture
rm -rf "$out"
mkdir -p "$out/nights"
export PYTHONPATH=$PWD/build/nixl

as_root=()
if [[ $(id -u) == 0 ]]; then
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	as_root=(--no-sandbox)
fi

for night in 1 2 3 4; do
	if ((night == 4)); then export UCX_TLS=tcp; fi
	mpirun.openmpi -np 2 --mca pml ob1 ./epbench --transport=shm,mpi,nixl --tokens=2,8,32,128 --hidden=7168 --topk=8 \
		--repeat=6 --output="$out/nights/$night.jsonl" >/dev/null
done
./epbench report "$out/nights" --baseline="$out/nights/1.jsonl" --output="$out/report.html"
chromium --headless "${as_root[@]}" --disable-gpu --disable-quic --no-first-run --disable-background-networking \
	--disable-component-update --disable-sync --user-data-dir="$out/browser" --hide-scrollbars \
	--window-size=1240,1090 --screenshot=docs/report.png "file://$out/report.html"
