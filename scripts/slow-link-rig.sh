#!/usr/bin/env bash
# Runs epbench on a private network of nodes n0, n1..., where the kernel holds
# the way from some nodes to another to a rate. With "all" for TO, it holds all
# that those nodes send and receive. Nothing outlives it.
#
#   slow-link-rig.sh NODES FROM TO RATE EPBENCH [FLAG...]
#   slow-link-rig.sh 3 1 2 100mbit ./epbench --transport=nixl       a slow link
#   slow-link-rig.sh 4 1,2 all 100mbit ./epbench --transport=nixl   two slow nodes
#   slow-link-rig.sh 4 none all 100mbit ./epbench --transport=nixl  no fault
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ ${1:-} != --inside ]]; then
	if (($# < 5)); then
		echo "usage: $0 NODES FROM TO RATE EPBENCH [FLAG...]" >&2
		exit 2
	fi
	as_root=()
	[[ $(id -u) == 0 ]] || as_root=(--map-root-user)
	exec unshare --net --mount "${as_root[@]}" "$0" --inside "$@"
fi
nodes=$2 from=$3 to=$4 rate=$5
shift 5

address() { echo "192.0.2.$(($1 + 1))"; }

# limit DEVICE NETWORK [TC OPTION...] holds what a device sends to a network to the rate.
limit() {
	tc "${@:3}" qdisc add dev "$1" root handle 1: htb
	tc "${@:3}" class add dev "$1" parent 1: classid 1:1 htb rate "$rate" quantum 1514
	tc "${@:3}" filter add dev "$1" parent 1: protocol ip u32 match ip dst "$2" flowid 1:1
}

mount -t tmpfs none /run # where ip keeps the namespaces' names
ip link add name switch up type bridge
for ((node = 0; node < nodes; node++)); do
	ip netns add "n$node"
	ip link add name "to-n$node" up master switch type veth peer name eth0 netns "n$node"
	ip -n "n$node" address add "$(address $node)/24" dev eth0
	ip -n "n$node" link set eth0 up
	ip -n "n$node" link set lo up
done
[[ $from != none ]] || from=
for node in ${from//,/ }; do
	if [[ $to == all ]]; then
		limit eth0 0.0.0.0/0 -n "n$node"
		limit "to-n$node" 0.0.0.0/0
	else
		limit eth0 "$(address "$to")" -n "n$node"
	fi
done

export UCX_TLS=tcp UCX_NET_DEVICES=eth0 EPBENCH_NUM_PROCESSES=${EPBENCH_NUM_PROCESSES:-1}
tasks=()
for ((node = 0; node < nodes; node++)); do
	# shellcheck disable=SC2016 # for the inner shell
	ip netns exec "n$node" unshare --uts sh -c 'hostname "$0" && exec "$@"' "n$node" \
		"$@" --world-size="$nodes" --rank="$node" --master-addr="$(address 0)" &
	tasks+=($!)
done
worst=0
for task in "${tasks[@]}"; do
	wait "$task" || worst=$?
done
exit "$worst"
