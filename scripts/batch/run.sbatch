#!/usr/bin/env bash
# Measures once, with a rank on each GPU, and keeps the records in epbench-JOB.jsonl.
#
#   sbatch run.sbatch [FLAGS...]
#   sbatch --nodes=4 run.sbatch --tokens=1..4096x2 --hidden=7168 --topk=8 --max-p99=2ms
#
# EPBENCH names the binary if it is not on the PATH. The job's exit code is epbench's.
#SBATCH --job-name=epbench
#SBATCH --output=epbench-%j.log
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=30
set -euo pipefail

srun "${EPBENCH:-epbench}" --output="epbench-$SLURM_JOB_ID.jsonl" "$@"
