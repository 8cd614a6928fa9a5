#!/usr/bin/env bash
# Measures a sweep, judges it against a pinned baseline, and writes the reports.
#
#   sbatch nightly.sbatch SWEEP.yaml RESULTS [FLAGS FOR THE SWEEP...]
#
#   RESULTS/nights/RUN.jsonl          each night's records
#   RESULTS/baseline                  what you pinned: a file, a folder, or a link to one
#   RESULTS/reports/RUN.{html,md,xml} each night's page, summary and JUnit file
#   RESULTS/latest.html, epbench.prom the last night's page, and figures for Prometheus
#
# It exits 3 on a regression or a missed limit, 1 if a case or the job failed, and 2
# on bad input. It never moves the baseline. EPBENCH names the binary if it is not on
# the PATH. EPBENCH_THRESHOLD, EPBENCH_METRIC, EPBENCH_STRICT and EPBENCH_MAX_REPEAT
# steer the comparison, and EPBENCH_RUN_ID finishes an earlier run.
#SBATCH --job-name=epbench-nightly
#SBATCH --output=epbench-nightly-%j.log
#SBATCH --open-mode=append
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=120
#SBATCH --requeue
# This stops the sweep, and not the script, in time to report on what there is.
#SBATCH --signal=TERM@120
set -euo pipefail

if (($# < 2)); then
	echo "usage: sbatch nightly.sbatch SWEEP.yaml RESULTS [FLAGS...]" >&2
	exit 2
fi
epbench=${EPBENCH:-epbench}
results=$2
baseline=$results/baseline
mkdir -p "$results/nights" "$results/reports"

# A requeued job goes on with its run. The job's number cannot name that alone,
# since scrontab uses one number night after night.
unfinished=$results/.unfinished-$SLURM_JOB_ID
run=${EPBENCH_RUN_ID:-$(find "$unfinished" -mmin -720 -exec cat {} + 2>/dev/null || true)}
run=${run:-$(date +%Y%m%d-%H%M%S)-$SLURM_JOB_ID}
echo "$run" >"$unfinished"
night=$results/nights/$run.jsonl
report=$results/reports/$run
touch "$night"

# With a baseline, the sweep measures unclear cases again until they settle. A
# baseline that cannot be used must not cost the night, and compare reports it below.
gate=()
usable=0
"$epbench" compare "$baseline" "$baseline" &>/dev/null || usable=$?
((usable != 0 && usable != 3)) || gate=(--baseline="$baseline")

# A lost task ends a launch, and so does a failure on the mpi transport. Launch
# again for what is left, as long as that gets anywhere and nobody said to stop.
sweep=("$epbench" sweep "$1" --run-id="$run" --resume --output="$night" "${gate[@]}" "${@:3}")
while :; do
	before=$(wc -l <"$night")
	status=0
	srun "${sweep[@]}" || status=$?
	if [[ -z $("${sweep[@]}" --dry-run 2>/dev/null) ]]; then
		rm -f "$unfinished"
		break
	fi
	((status != 130 && status != 143 && $(wc -l <"$night") > before)) || break
done
# srun exits as its worst task did, which may be of SIGKILL.
((status <= 3 || status == 130 || status == 143)) || status=1

# attempt COMMAND... goes on past a failure, and keeps the first one's code.
attempt() { "$@" || status=$((status ? status : $?)); }

outputs=(--output="$report.md" --output="$report.xml" --output="$results/epbench.prom" --output="$report.html")
judging=()
if [[ -e $baseline || -L $baseline ]]; then
	judging=(--baseline="$baseline")
	attempt "$epbench" compare "$baseline" "$night" "${outputs[@]}"
else
	attempt "$epbench" report "$night" "${outputs[@]}"
	echo "Nothing was compared, as no baseline is pinned. If this night is good, pin it:" >&2
	printf '  ln -s %q %q\n' "nights/$run.jsonl" "$baseline" >&2
fi
# The page again, with the earlier nights for its trends.
if [[ -s $night ]]; then
	attempt "$epbench" report "$results/nights" --run-id="$run" "${judging[@]}" --output="$report.html"
fi
ln -sfn "reports/$run.html" "$results/latest.html"
exit "$status"
