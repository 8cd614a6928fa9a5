#!/usr/bin/env bash
# Sets --mode=ring and --mode=pairs beside ib_write_lat and ib_write_bw on the soft-RoCE
# rig's path from n0 to n1. The figures are the emulator's; only their ratios mean anything.
# It fails if pairs with a window is more than 20% off ib_write_bw. Needs jq.
#
#   make && sudo scripts/roce-rig.sh up scripts/ring-perftest.sh [ring] [pairs]
set -euo pipefail

rig=$(dirname "$0")/roce-rig.sh
iters=${ITERS:-100} small=8 large=${SIZE:-16384} windowed=${SIZE:-4096} rounds=${ROUNDS:-5} window=128
work=$(mktemp --directory /var/tmp/ring-perftest.XXXXXX) # the guests cache programs from here, unlike those in /tmp
trap 'rm -rf "$work"' EXIT
cp "${EPBENCH:-./epbench}" "$work/epbench"

# These go before the programs: the first in both guests, and the second in that of perftest's server.
prefix=() server_prefix=()

# perftest TOOL SIZE COLUMN [FLAG...] prints a column of the tool's result.
perftest() {
	local flags=(--size="$2" --iters="$iters" --CPU-freq "${@:4}") try
	"$rig" on n1 "${prefix[@]}" "${server_prefix[@]}" timeout 300 "$1" --ib-dev=rocep1s0f1 --gid-index="$(gid n1 enp1s0f1np1)" "${flags[@]}" >/dev/null &
	for try in {1..20}; do # until the server listens
		"$rig" on n0 "${prefix[@]}" timeout 300 "$1" --ib-dev=rocep1s0f0 --gid-index="$(gid n0 enp1s0f0np0)" "${flags[@]}" n1 >"$work/out" 2>&1 && break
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
	"$rig" each n0,n1 "${prefix[@]}" sh -c 'NCCL_IB_HCA=rocep1s0f$RANK exec "$@"' sh "$work/epbench" --mode=pairs --transport=verbs --fabric=switched \
		--num-processes=1 --sizes="$windowed" --window=$window --warmup=1 --iters=5 --format=json | jq '.paths[0].gbit_per_s'
}

median() { jq --slurp 'sort | .[length / 2 | floor]' "$1"; }

compare_ring() {
	local latency one_way two_way
	"$rig" each n0,n1 "$work/epbench" --mode=ring --sizes="$small,$large" --iters="$iters" --format=json >"$work/record"
	latency=$(perftest ib_write_lat $small 5)
	one_way=$(perftest ib_write_bw "$large" 4 --report_gbits)
	two_way=$(perftest ib_write_bw "$large" 4 --report_gbits --bidirectional)
	row "latency at $small B, us" "$(ours $small .latency_us.p50)" "$latency"
	row "one way at $large B, Gbit/s" "$(ours "$large" .gbit_per_s)" "$one_way"
	row "two way at $large B, Gbit/s" "$(ours "$large" .two_way_gbit_per_s)" "$two_way"
}

compare_pairs() {
	# epbench's receiver polls, and ib_write_bw's sleeps. A NIC does not care, but here a kernel thread on
	# the guest's one CPU is the NIC. So both programs give way to that thread, and ib_write_bw's receiver
	# has a busy loop beside it, so that its guest takes as much of this machine's CPUs as epbench's.
	local round prefix=(chrt --idle 0)
	# shellcheck disable=SC2016
	local server_prefix=(sh -c 'while :; do :; done & trap "kill $!" EXIT; "$@"' sh)
	# The two take turns, so that a busy machine slows both. Each times five windows of writes.
	for ((round = 0; round < rounds; round++)); do
		windowed_pairs >>"$work/ours"
		iters=$((5 * window)) perftest ib_write_bw "$windowed" 4 --report_gbits --tx-depth=$window >>"$work/theirs"
		row "  round $((round + 1))" "$(tail -n 1 "$work/ours")" "$(tail -n 1 "$work/theirs")"
	done
	row "pairs, window $window, Gbit/s" "$(median "$work/ours")" "$(median "$work/theirs")" | tee "$work/row"
	awk '{ exit !($NF >= 0.8 && $NF <= 1.2) }' "$work/row"
}

(($#)) || set -- ring pairs
for part; do
	[[ $part == ring || $part == pairs ]] || { echo "ring-perftest.sh: there is no part $part; name ring or pairs" >&2 && exit 2; }
done
"$rig" each n0,n1 "$work/epbench" ring inventory >"$work/inventory"
printf '%-28s %10s %10s %6s\n' '' epbench perftest ratio
for part; do "compare_$part"; done
