#!/usr/bin/env bash
# Sets --mode=ring and --mode=pairs beside ib_write_lat and ib_write_bw on the soft-RoCE
# rig's path from n0 to n1. The figures are the emulator's; only their ratios mean anything.
# It fails if pairs with a window is more than 20% off ib_write_bw. Needs jq.
#
#   make && sudo scripts/roce-rig.sh up scripts/ring-perftest.sh
set -euo pipefail

rig=$(dirname "$0")/roce-rig.sh
iters=${ITERS:-100} small=8 large=${SIZE:-16384} rounds=${ROUNDS:-5} window=128
work=$(mktemp --directory /tmp/ring-perftest.XXXXXX) # the guests see /tmp as it is now
trap 'rm -rf "$work"' EXIT
cp "${EPBENCH:-./epbench}" "$work/epbench"

# perftest TOOL SIZE COLUMN [FLAG...] prints a column of the tool's result.
perftest() {
	local flags=(--size="$2" --iters="$iters" --CPU-freq "${@:4}") try
	"$rig" on n1 timeout 300 "$1" --ib-dev=rocep1s0f1 --gid-index="$(gid n1 enp1s0f1np1)" "${flags[@]}" >/dev/null &
	for try in {1..20}; do # until the server listens
		"$rig" on n0 timeout 300 "$1" --ib-dev=rocep1s0f0 --gid-index="$(gid n0 enp1s0f0np0)" "${flags[@]}" n1 >"$work/out" 2>&1 && break
		((try < 20)) || { cat "$work/out" >&2 && exit 1; }
		sleep 1
	done
	wait $!
	awk -v size="$2" -v column="$3" '$1 == size { print $column }' "$work/out"
}

gid() { jq --raw-output ".$1.ports.$2.gid_index" "$work/inventory"; }

# ours SIZE FIELD
ours() { jq ".paths[] | select(.from == 0 and .to == 1 and .device == \"rocep1s0f0\" and .size == $1) | $2" "$work/record"; }

row() { awk -v name="$1" -v ours="$2" -v theirs="$3" 'BEGIN { printf "%-28s %10.4g %10.4g %6.2f\n", name, ours, theirs, ours / theirs }'; }

# Port 0 of n0 faces port 1 of n1.
windowed_pairs() {
	# shellcheck disable=SC2016
	"$rig" each n0,n1 sh -c 'NCCL_IB_HCA=rocep1s0f$RANK exec "$@"' sh "$work/epbench" --mode=pairs --transport=verbs --fabric=switched \
		--num-processes=1 --sizes="$large" --window=$window --warmup=1 --iters=5 --format=json | jq '.paths[0].gbit_per_s'
}

median() { jq --slurp 'sort | .[length / 2 | floor]' "$1"; }

"$rig" each n0,n1 "$work/epbench" ring inventory >"$work/inventory"
"$rig" each n0,n1 "$work/epbench" --mode=ring --sizes="$small,$large" --iters="$iters" --format=json >"$work/record"
latency=$(perftest ib_write_lat $small 5)
one_way=$(perftest ib_write_bw "$large" 4 --report_gbits)
two_way=$(perftest ib_write_bw "$large" 4 --report_gbits --bidirectional)
printf '%-28s %10s %10s %6s\n' '' epbench perftest ratio
row "latency at $small B, us" "$(ours $small .latency_us.p50)" "$latency"
row "one way at $large B, Gbit/s" "$(ours "$large" .gbit_per_s)" "$one_way"
row "two way at $large B, Gbit/s" "$(ours "$large" .two_way_gbit_per_s)" "$two_way"

# The two take turns, so that a busy machine slows both. Each sends five windows of writes.
for ((round = 0; round < rounds; round++)); do
	windowed_pairs >>"$work/ours"
	iters=$((5 * window)) perftest ib_write_bw "$large" 4 --report_gbits --tx-depth=$window >>"$work/theirs"
done
row "pairs, window $window, Gbit/s" "$(median "$work/ours")" "$(median "$work/theirs")" | tee "$work/row"
awk '{ exit !($NF >= 0.8 && $NF <= 1.2) }' "$work/row"
