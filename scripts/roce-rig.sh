#!/usr/bin/env bash
# Four QEMU guests, n0 to n3, cabled like a ring of DGX Sparks, with the kernel's
# soft-RoCE on every port. Needs root, on Debian for x86-64.
#
#   roce-rig.sh install               only unpack a kernel into build/roce
#   roce-rig.sh up COMMAND...         boot, run COMMAND here with ROCE_RIG set, and end with it
#
# With ROCE_RIG set:
#
#   roce-rig.sh on NODE COMMAND...    run COMMAND in a guest
#   roce-rig.sh mpirun NODES ARGS...  Open MPI's mpirun, with a task on each of n0,n1,...
#   roce-rig.sh each NODES COMMAND... the same with no launcher, by WORLD_SIZE and RANK
#   roce-rig.sh pull CABLE [DOMAIN]   drop the carrier at both ends; plug undoes it
#   roce-rig.sh forwarding NODE on|off
#   roce-rig.sh swap NODE [DOMAIN]    exchange a node's two plugs, leaving its addresses
#   roce-rig.sh reset                 undo all those, and changes to addresses, routes and MTUs
#
# Cable C joins port 0 of node C (10.10D.C.1/24 in domain D) to port 1 of the next
# (10.10D.C.2). Like Sparks, nodes relay only flow label 16383.
# The guests have no route out. They share /tmp with this machine,
# and see the rest of its files read-only, as those were when first read.
set -euo pipefail

self=$(realpath "$0")
unpacked=$(dirname "$(dirname "$self")")/build/roce
nodes=(0 1 2 3)
# Plus a node's number, in the rig's own network namespace.
shell_port=5140
callers_path=$PATH
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "roce-rig.sh: $*" >&2
	exit 1
}

# add_modules VERSION numbers the modules that guests need, in the order for loading them.
add_modules() {
	local module file number=10 folder=x/lib/modules/$1
	x/bin/busybox depmod -b x "$1"
	# rxe asks for crc32 only when it starts.
	for module in virtio_pci virtio_net 9pnet_virtio 9p bridge crc32_generic ib_uverbs rdma_ucm rdma_rxe; do
		awk -v name="/$module.ko" 'index($1, name) { sub(":", "", $1); for (i = NF; i > 0; i--) print $i }' "$folder/modules.dep"
	done | awk '!seen[$0]++' | while read -r file; do
		xz --decompress --stdout --force "$folder/$file" >"initramfs/modules/$number.ko"
		number=$((number + 1))
	done
}

# Installing the kernel instead would change how this machine boots.
install() (
	local archive kernel download=(apt-get -qq -o APT::Sandbox::User=root download busybox-static)
	mkdir -p "$(dirname "$unpacked")"
	exec 9<"$(dirname "$unpacked")"
	flock 9
	[[ ! -d $unpacked ]] || return 0

	rm -rf "$unpacked.partial"
	mkdir -p "$unpacked.partial"/initramfs/{bin,modules,root}
	cd "$unpacked.partial"
	apt-get -qq update
	kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
	[[ -n $kernel ]] || fail "needs Debian's linux-image-amd64"
	"${download[@]}" "$kernel"
	for archive in *.deb; do dpkg --extract "$archive" x; done
	[[ -d x/lib/modules ]] || ln -s usr/lib x/lib
	[[ -e x/bin/busybox ]] || ln -s usr/bin x/bin
	add_modules "$(ls x/lib/modules)"
	cp x/bin/busybox initramfs/bin
	cp x/boot/vmlinuz-* vmlinuz
	rm -rf x ./*.deb
	mv "$unpacked.partial" "$unpacked"
)

make_initramfs() {
	cp -r "$unpacked/initramfs" .
	cp "$(dirname "$self")/roce-guest.sh" initramfs/init
	(cd initramfs && find . | bin/busybox cpio -o -H newc 2>/dev/null) >initrd
}

# add_nic ID BACKEND adds to the caller's options. The guest knows a NIC by its
# ID, which ends its MAC address.
add_nic() {
	options+=(-netdev "$2,id=wire$1" -device "virtio-net-pci,netdev=wire$1,id=nic$1,mac=52:54:00:00:0$node:$1,romfile=,rx_queue_size=1024")
}

# add_wire ID PEER PEERS_ID
add_wire() { add_nic "$1" "dgram,local.type=unix,local.path=n$node.$1,remote.type=unix,remote.path=n$2.$3"; }

start_guest() {
	local node=$1 domain other forwards='' options=(-accel tcg -cpu Nehalem)
	for domain in 0 1; do
		add_wire "${domain}0" $(((node + 1) % 4)) "${domain}1"
		add_wire "${domain}1" $(((node + 3) % 4)) "${domain}0"
	done
	# n0 is the switch of the management network, and has this machine on one port.
	if ((node == 0)); then
		for other in 1 2 3; do add_wire "a$other" "$other" a0; done
		for other in "${nodes[@]}"; do forwards+=,hostfwd=tcp:127.0.0.1:$((shell_port + other))-10.99.0.1$other:514; done
		add_nic a0 "user,restrict=on,ipv6=off,net=10.99.0.0/24$forwards"
	else
		add_wire a0 0 "a$node"
	fi
	rm -f "n$node".*
	mkfifo "n$node.in"
	touch "n$node".{out,log}
	# With norandmaps libraries keep their addresses, so QEMU translates each only once.
	setpriv --pdeathsig KILL qemu-system-x86_64 "${options[@]}" -m 768 -nodefaults -display none -no-reboot \
		-serial "file:n$node.log" -monitor "pipe:n$node" -kernel "$unpacked/vmlinuz" -initrd initrd \
		-append "console=ttyS0 quiet panic=-1 mitigations=off norandmaps no_timer_check cryptomgr.notests NODE=$node" \
		-virtfs local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap \
		-virtfs local,path=/tmp,mount_tag=tmp,security_model=none,multidevs=remap </dev/null >"n$node.err" 2>&1 &
	guests+=($!)
}

stop_guests() {
	kill "${guests[@]}" 2>/dev/null || true
	wait "${guests[@]}" || true
}

boot() {
	local node guest deadline=$((SECONDS + 300))
	guests=()
	for node in "${nodes[@]}"; do start_guest "$node"; done
	until [[ $(cat n?.log | grep -c 'guest is up') == "${#nodes[@]}" ]]; do
		for guest in "${guests[@]}"; do
			if ! kill -0 "$guest" 2>/dev/null || ((SECONDS > deadline)); then
				head -n 20 n?.log n?.err >&2
				stop_guests
				return 1
			fi
		done
		sleep 0.3
	done
}

be_rig() {
	ip link set lo up
	ROCE_RIG=$(mktemp --directory /tmp/roce-rig.XXXXXX)
	export ROCE_RIG
	guests=()
	trap 'stop_guests; rm -rf "$ROCE_RIG"' EXIT
	trap 'exit 143' TERM INT HUP
	# Sockets go by relative names, as a path has room for only 108 bytes.
	cd "$ROCE_RIG"
	echo $$ >pid
	make_initramfs
	# An emulated kernel now and then panics as it starts.
	boot || boot || fail "the guests did not boot"
	cd - >/dev/null
	# In the background, so that a signal is taken at once.
	setpriv --pdeathsig TERM env PATH="$callers_path" "$@" <&0 &
	wait $!
}

number_of() {
	[[ $1 == n[0-3] ]] || fail "there is no node $1"
	echo "${1#n}"
}

# relay NODE PATH prints, in the background, what a guest writes to a new pipe.
relay() {
	local shell
	exec {shell}<>"/dev/tcp/127.0.0.1/$((shell_port + $1))"
	echo "mkfifo $2; echo; exec cat $2" >&"$shell"
	read -r -t 120 -u "$shell" || fail "n$1 does not answer"
	cat <&"$shell" &
	exec {shell}<&-
}

# The guest kills the command when the connection that asked for it closes.
on() {
	local node pipe=/run/pipe.$BASHPID.$RANDOM status
	node=$(number_of "$1")
	shift
	relay "$node" "$pipe.out"
	relay "$node" "$pipe.err" >&2
	exec 3<>"/dev/tcp/127.0.0.1/$((shell_port + node))"
	echo "exec /run/guest serve $pipe $(quoted "$PWD" "$@")" >&3
	read -r -u 3 status || fail "n$node went away"
	wait
	return "$status"
}

quoted() {
	local word
	for word; do printf "'%s' " "${word//\'/\'\\\'\'}"; done
}

mpirun() {
	on "${1%%,*}" mpirun.openmpi --allow-run-as-root --host "$1" --mca plm_rsh_agent /run/rsh --mca plm_rsh_no_tree_spawn 1 \
		--mca orte_tmpdir_base /dev/shm --mca oob_tcp_if_include mgmt --mca btl_tcp_if_include mgmt --mca pml ob1 --mca btl tcp,self "${@:2}"
}

# each exits as the first of its nodes does.
each() {
	local hosts rank status=0
	IFS=, read -ra hosts <<<"$1"
	local world=(env "WORLD_SIZE=${#hosts[@]}" "MASTER_ADDR=${hosts[0]}" "MASTER_PORT=$((20000 + RANDOM % 10000))")
	for ((rank = 1; rank < ${#hosts[@]}; rank++)); do
		setpriv --pdeathsig KILL "$self" on "${hosts[rank]}" "${world[@]}" "RANK=$rank" "${@:2}" &
	done
	on "${hosts[0]}" "${world[@]}" RANK=0 "${@:2}" || status=$?
	return "$status"
}

# set_cable on|off CABLE [DOMAIN]
set_cable() {
	local domain
	[[ ${2:-} == [0-3] ]] || fail "cables are 0 to 3"
	for domain in ${3:-0 1}; do
		echo "set_link nic${domain}0 $1" >"$ROCE_RIG/n$2.in"
		echo "set_link nic${domain}1 $1" >"$ROCE_RIG/n$((($2 + 1) % 4)).in"
	done
}

# move_plug on|off CABLE [DOMAIN] returns once both ends have noticed.
move_plug() {
	set_cable "$@"
	on "n$2" /run/guest await "$1" 0 "${3:-0 1}"
	on "n$((($2 + 1) % 4))" /run/guest await "$1" 1 "${3:-0 1}"
}

reset() {
	local node job resets=()
	for node in "${nodes[@]}"; do set_cable on "$node"; done
	for node in "${nodes[@]}"; do
		on "n$node" /run/guest reset &
		resets+=($!)
	done
	for job in "${resets[@]}"; do wait "$job"; done
}

enter_rig() {
	[[ -r ${ROCE_RIG:-}/pid ]] || fail "no rig is up at ROCE_RIG=${ROCE_RIG:-}; see the top of this script"
	local network
	network=/proc/$(<"$ROCE_RIG/pid")/ns/net
	[[ $network -ef /proc/self/ns/net ]] || exec nsenter --net="$network" "$self" "$@"
}

case ${1:-} in
install) install ;;
up)
	(($# > 1)) || fail "up needs a command, such as bash"
	((EUID == 0)) || fail "needs root, to make a namespace; run it with sudo"
	install
	exec unshare --net env PATH="$callers_path" "$self" --as-rig "${@:2}"
	;;
--as-rig) be_rig "${@:2}" ;;
on | mpirun | each | reset) enter_rig "$@" && "$@" ;;
pull) enter_rig "$@" && move_plug off "${@:2}" ;;
plug) enter_rig "$@" && move_plug on "${@:2}" ;;
forwarding | swap) enter_rig "$@" && on "${2:-}" /run/guest "$1" "${@:3}" ;;
*)
	sed -n '2,/^set /s/^# \?//p' "$self" >&2
	exit 2
	;;
esac
