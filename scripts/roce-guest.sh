#!/bin/busybox sh
# shellcheck shell=dash
# The inside of a guest of roce-rig.sh: its process 1, and then /run/guest.
set -eu

[ -n "${NODE:-}" ] || { echo "roce-guest.sh is for the guests of roce-rig.sh" >&2 && exit 2; }

# netdev DOMAIN PORT and device DOMAIN PORT set name as a DGX Spark has it.
netdev() { if [ "$1" = 0 ]; then name=enp1s0f$2np$2; else name=enP2p1s0f$2np$2; fi; }
device() { if [ "$1" = 0 ]; then name=rocep1s0f$2; else name=roceP2p1s0f$2; fi; }

# nic ID sets name to that of the NIC whose MAC address ends so.
nic() {
	for name in /sys/class/net/e*; do
		read -r address <"$name/address"
		[ "${address##*:}" != "$1" ] || break
	done
	name=${name##*/}
}

mount_root() {
	/bin/busybox --install -s /bin
	for module in /modules/*; do insmod "$module"; done
	mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose root /root
	mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=mmap tmp /root/tmp
	mount -t proc proc /root/proc
	mount -t sysfs sysfs /root/sys
	mount -t devtmpfs devtmpfs /root/dev
	mkdir /root/dev/shm /root/dev/pts
	mount -t devpts devpts /root/dev/pts
	mount -t tmpfs tmpfs /root/dev/shm
	mount -t tmpfs tmpfs /root/run
	ln -s /proc/self/fd /root/dev/fd
	cp /bin/busybox /root/run
	sed '1s,/bin/,/run/,' /init >/root/run/guest
	chmod +x /root/run/guest
	exec switch_root /root /run/guest start
}

join_management() {
	hostname "n$NODE"
	printf '%s\n' '127.0.0.1 localhost' '10.99.0.10 n0' '10.99.0.11 n1' '10.99.0.12 n2' '10.99.0.13 n3' >/run/hosts
	mount --bind /run/hosts /etc/hosts
	[ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf
	{
		echo link set lo up
		if [ "$NODE" = 0 ]; then
			echo link add mgmt up type bridge
			for id in a0 a1 a2 a3; do nic $id && echo "link set $name master mgmt up"; done
		else
			nic a0 && echo "link set $name name mgmt up"
		fi
		echo "address add 10.99.0.1$NODE/24 dev mgmt"
	} | /sbin/ip -batch -
}

# name_ports DOMAIN SWAPPED gives each end of a cable a port's name, and an RDMA device.
name_ports() {
	for port in 0 1; do
		device "$1" $port
		[ ! -e "/sys/class/infiniband/$name" ] || rdma link delete "$name"
	done
	{
		for port in 0 1; do nic "$1$port" && printf '%s\n' "link set $name down" "link set $name name end$port"; done
		for port in 0 1; do netdev "$1" $port && echo "link set end$((port ^ $2)) name $name"; done
	} >/run/batch
	/sbin/ip -batch /run/batch
	for port in 0 1; do
		device "$1" $port && printf 'link add %s type rxe ' "$name"
		netdev "$1" $port && echo "netdev $name"
	done >/run/batch
	rdma -b /run/batch
	rm -f "/run/named.$1".* && : >"/run/named.$1.$2"
}

# set_up_ports DOMAIN SWAPPED addresses and routes a domain's two ports afresh.
set_up_ports() {
	[ -e "/run/named.$1.$2" ] || name_ports "$1" "$2"
	net=10.10$1 previous=$(((NODE + 3) % 4))
	{
		for port in 0 1; do
			netdev "$1" $port
			printf '%s\n' "address flush dev $name scope global" "neighbour flush dev $name" "link set $name mtu 9000 up"
		done
		netdev "$1" 0 && echo "address add $net.$NODE.1/24 dev $name"
		netdev "$1" 1 && echo "address add $net.$previous.2/24 dev $name"
		echo "route replace $net.$(((NODE + 1) % 4)).0/24 via $net.$NODE.2"
		echo "route replace $net.$(((NODE + 2) % 4)).0/24 via $net.$previous.1"
	} | /sbin/ip -batch -
}

# A Spark relays only the queue pairs with flow label 16383, which RoCE turns
# into source port 65535.
relay_only_labelled() {
	for domain in 0 1; do
		for port in 0 1; do netdev $domain $port && echo "rule add iif $name ipproto 17 sport 1-65534 blackhole"; done
	done | /sbin/ip -batch -
}

forwarding() {
	case $1 in
	on) echo 1 ;;
	off) echo 0 ;;
	esac >/proc/sys/net/ipv4/ip_forward
}

# await on|off PORT DOMAINS
await() {
	for domain in $3; do
		device "$domain" "$2"
		tries=0
		while read -r _ state <"/sys/class/infiniband/$name/ports/1/state"; do
			case $1-$state in on-ACTIVE | off-DOWN) break ;; esac
			[ $((tries += 1)) -lt 300 ] || { echo "$name stays $state" >&2 && exit 1; }
			sleep 0.1
		done
	done
}

swap() {
	for domain in ${1:-0 1}; do set_up_ports "$domain" 1; done
	await on 0 "0 1" && await on 1 "0 1"
}

reset() {
	forwarding on
	set_up_ports 0 0
	set_up_ports 1 0
	await on 0 "0 1" && await on 1 "0 1"
}

# serve PIPES FOLDER COMMAND... prints the command's exit code, and kills all
# that it started if standard input ends first.
serve() {
	pipes=$1
	cd "$2" 2>/dev/null || cd /
	shift 2
	/usr/bin/setsid "$@" >"$pipes.out" 2>"$pipes.err" </dev/null &
	command=$!
	exec 3<&0
	(read -r _ <&3 || pkill -KILL -s $command) >/dev/null 2>&1 &
	status=0
	wait $command 2>/dev/null || status=$?
	rm "$pipes.out" "$pipes.err"
	echo $status
}

start() {
	export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/dev/shm
	ulimit -l unlimited
	join_management
	reset
	relay_only_labelled
	# What Open MPI takes for ssh.
	cat >/run/rsh <<-'END'
		#!/bin/bash
		exec 3<>"/dev/tcp/$1/514"
		echo "exec 2>&1; ${*:2}; exit" >&3
		exec cat <&3
	END
	chmod +x /run/rsh
	# A root shell for whoever connects, which only the rig's own network can.
	/run/busybox nc -ll -p 514 -e /run/busybox sh &
	echo "guest is up"
	while true; do sleep 1000 & wait; done
}

case ${1:-} in
start | serve | await | forwarding | swap | reset) "$@" ;;
*) [ $$ = 1 ] && mount_root ;;
esac
