#!/usr/bin/env bash
# Runs a command on the login node of a real Slurm with two nodes, n1 and n2,
# that each claim 16 cores and 8 GPUs. Needs root, on Debian or Ubuntu.
#
#   slurm-rig.sh COMMAND...   run COMMAND, and exit with its code
#   slurm-rig.sh --install    only unpack Slurm into build/slurm
#
# SLURM_EXTRA adds lines to slurm.conf, such as MpiDefault=pmix. Open MPI's
# mpirun reaches the nodes under salloc, or with --host n1,n2.
#
# The cluster lives in private namespaces with no route out, and ends with
# COMMAND. Its nodes share the caller's files, except for /run and /dev/shm.
set -euo pipefail

self=$(realpath "$0")
slurm=$(dirname "$(dirname "$self")")/build/slurm
# A temporary file system that only this rig sees, and that goes with it.
state=/run/slurm-rig
subnet=10.98.0
callers_path=$PATH
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "slurm-rig.sh: $*" >&2
	exit 1
}

apt_get() {
	DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 -o APT::Sandbox::User=root "$@" >&2
}

install_libraries() {
	local package absent=()
	for package in iproute2 libmunge2 libpmix-dev libhwloc15 libnuma1; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || absent+=("$package")
	done
	if ((${#absent[@]} > 0)); then
		apt_get update
		apt_get install -y --no-install-recommends "${absent[@]}"
	fi
}

# Installing Slurm instead would add users and start services on this machine.
unpack_slurm() (
	local archive daemon packages=(munge slurmctld slurmd slurm-client slurm-wlm-basic-plugins)
	mkdir -p "$(dirname "$slurm")"
	exec 9<"$(dirname "$slurm")"
	flock 9
	[[ ! -d $slurm ]] || return 0

	rm -rf "$slurm.partial"
	mkdir "$slurm.partial"
	cd "$slurm.partial"
	apt_get download "${packages[@]}" || { apt_get update && apt_get download "${packages[@]}"; }
	for archive in *.deb; do
		dpkg --extract "$archive" .
		rm "$archive"
	done
	for daemon in slurmctld slurmd slurmstepd; do
		[[ -e usr/sbin/$daemon ]] || ln -s "$daemon-wlm" "usr/sbin/$daemon"
	done
	mv "$slurm.partial" "$slurm"
)

install_slurm() {
	command -v apt-get >/dev/null || fail "needs apt-get, to fetch Slurm"
	install_libraries
	unpack_slurm
}

# The sysfs of this network namespace, with no RDMA devices whatever the machine has.
mount_own_sysfs() {
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	# sysfs takes no mkdir, so /sys/class is rebuilt from its other folders.
	local class classes
	classes=$(mktemp --directory --tmpdir="$state")
	chmod 755 "$classes"
	(cd /sys/class && printf '%s\n' * infiniband) | (cd "$classes" && xargs mkdir -p)
	for class in /sys/class/*; do
		[[ $class == */infiniband* ]] || echo "$class $classes/${class##*/} none bind"
	done >"$classes.fstab"
	mount --all --fstab "$classes.fstab"
	mount --rbind "$classes" /sys/class
}

set_up_login_node() {
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /dev/shm
	mkdir -p /run/munge "$state"/{controller,n1,n2}
	# Slurm's compiled-in paths now resolve.
	mount -t overlay overlay -o "ro,lowerdir=$slurm/usr:/usr" /usr
	mount_own_sysfs

	printf '%s\n' '127.0.0.1 localhost' "$subnet.10 login" "$subnet.1 n1" "$subnet.2 n2" >"$state/hosts"
	mount --bind "$state/hosts" /etc/hosts
	[[ ! -e /etc/resolv.conf ]] || mount --bind /dev/null /etc/resolv.conf
	hostname login
	ip -batch - <<-END
		link set lo up
		link add switch up type bridge
		address add $subnet.10/24 dev switch
	END
}

configure_slurm() {
	# The caller may itself be in a job of another cluster.
	unset SLURM_JOB_ID SLURM_JOBID
	export SLURM_CONF=$state/slurm.conf
	cat >"$SLURM_CONF" <<-END
		ClusterName=rig
		SlurmctldHost=login
		SlurmUser=root
		AuthType=auth/munge
		StateSaveLocation=$state/controller
		SlurmdSpoolDir=$state/%n
		SlurmctldPidFile=$state/controller.pid
		SlurmdPidFile=$state/%n.pid
		SlurmctldLogFile=$state/controller.log
		SlurmdLogFile=$state/%n.log
		# Must differ from node to node, or PMIx steps collide on their folder.
		TmpFS=/dev/shm
		MailProg=/bin/true
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		SelectType=select/cons_tres
		SelectTypeParameters=CR_Core
		SlurmdParameters=config_overrides
		ReturnToService=2
		GresTypes=gpu
		NodeName=n[1-2] Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=4096 Gres=gpu:8
		PartitionName=gpu Nodes=ALL Default=YES State=UP
		${SLURM_EXTRA:-}
	END

	local gpu
	for gpu in {0..7}; do
		mknod "$state/nvidia$gpu" c 1 3 # /dev/null: Slurm only looks at it
	done
	echo "Name=gpu File=$state/nvidia[0-7]" >"$state/gres.conf"
	# Unused, but slurmd insists on one.
	echo 'CgroupPlugin=cgroup/v1' >"$state/cgroup.conf"
}

configure_open_mpi() {
	cat >"$state/remote-shell" <<-END
		#!/bin/sh
		node=\$1
		shift
		exec nsenter --target "\$(cat "$state/\$node.pid")" --net --uts --ipc --mount sh -c "\$*"
	END
	chmod +x "$state/remote-shell"
	export OMPI_MCA_plm_rsh_agent=$state/remote-shell
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# Two rigs have the same host names and process ids, and would collide in /tmp.
	export OMPI_MCA_orte_tmpdir_base=/dev/shm
}

start_controller() {
	(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
	munged --force --key-file="$state/munge.key" --log-file="$state/munge.log" \
		--pid-file="$state/munge.pid" --seed-file="$state/munge.seed"
	slurmctld
	# A node or a client that comes too early sleeps for a second or more.
	wait_for "the controller" controller_listens
}

# start_node NUMBER gives a node its own name, network, IPC and /dev/shm.
start_node() {
	local node=n$1
	ip netns add "$node"
	ip link add "to-$node" up master switch type veth peer name eth0 netns "$node"
	ip -netns "$node" -batch - <<-END
		address add $subnet.$1/24 dev eth0
		link set eth0 up
		link set lo up
	END
	nsenter --net="/run/netns/$node" unshare --uts --ipc --mount "$self" --as-node "$node"
}

be_node() {
	hostname "$1"
	mount -t tmpfs tmpfs /dev/shm
	mount_own_sysfs
	exec slurmd
}

controller_listens() { [[ -n $(ss --no-header --listening --tcp --numeric) ]]; }
nodes_are_idle() { [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; }

# wait_for WHAT CONDITION
wait_for() {
	local deadline=$((SECONDS + 30))
	until "$2"; do
		if ((SECONDS > deadline)); then
			tail -n 10 "$state"/*.log >&2
			fail "$1 did not come up; check SLURM_EXTRA and the logs above"
		fi
		sleep 0.05
	done
}

# As process 1 of the namespace, this shell takes every daemon with it.
be_cluster() {
	{
		set_up_login_node
		configure_slurm
		configure_open_mpi
		start_controller
		start_node 1
		start_node 2
		wait_for "the nodes" nodes_are_idle
	} </dev/null >&2
	env PATH="$callers_path" "$@"
}

case ${1:-} in
--as-cluster)
	(($$ == 1)) || fail "$1 is for the script's own use"
	be_cluster "${@:2}"
	;;
--as-node)
	[[ -d $state ]] || fail "$1 is for the script's own use"
	be_node "$2"
	;;
--install)
	install_slurm
	;;
'' | -*)
	echo "usage: [SLURM_EXTRA=LINES] slurm-rig.sh COMMAND... | --install" >&2
	exit 2
	;;
*)
	((EUID == 0)) || fail "needs root, to make namespaces; run it with sudo"
	[[ -d $slurm ]] || install_slurm
	# unshare ignores SIGTERM, so this shell stays to take it, and the rest die with it.
	setpriv --pdeathsig KILL unshare --pid --fork --kill-child --mount --mount-proc --net --uts --ipc \
		env PATH="$callers_path" "$self" --as-cluster "$@"
	;;
esac
