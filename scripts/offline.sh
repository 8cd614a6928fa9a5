#!/usr/bin/env bash
# Runs a command with loopback as its only network, since UCX and MPI otherwise
# take the machine's real interface. Without root it can only tell them not to.
set -euo pipefail

if unshare --net true 2>/dev/null && command -v ip >/dev/null; then
	exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
exec env UCX_NET_DEVICES=lo OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo "$@"
