#!/usr/bin/env bash
# Checks a switchless RoCE ring: its cabling, the peer maps in B12X_ROCE_* if any
# are set, and then every path. It keeps what it finds in ring-JOB/.
#
#   sbatch ring-check.sbatch [FLAGS FOR --mode=ring...]
#   sbatch --nodelist=spark[1-4] ring-check.sbatch --min-bandwidth=90Gbit/s
#
# It exits 2 if the nodes are not a ring, 1 if a map or a path is wrong, and 3 on
# a missed limit. EPBENCH names the binary if it is not on the PATH.
#SBATCH --job-name=epbench-ring
#SBATCH --output=epbench-ring-%j.log
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=20
set -euo pipefail

epbench=${EPBENCH:-epbench}
found=ring-$SLURM_JOB_ID
mkdir -p "$found"

srun "$epbench" ring inventory >"$found/inventory.json"
"$epbench" ring plan --inventory="$found/inventory.json"
"$epbench" ring plan --inventory="$found/inventory.json" --format=env >"$found/peer-maps.env"

# The paths are worth timing even where a map is wrong.
status=0
if [[ -n ${B12X_ROCE_PEER_HCA_MAPS:-}${B12X_ROCE_PEER_HCA_MAP:-} ]]; then
	"$epbench" ring check --inventory="$found/inventory.json" || status=$?
fi
srun "$epbench" --mode=ring --output="$found/ring.jsonl" --output="$found/ring.html" "$@" || status=$((status ? status : $?))
exit "$status"
