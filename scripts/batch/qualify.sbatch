#!/usr/bin/env bash
# Takes an allocation from nothing to a drain list. It runs doctor, a short selftest,
# every pair of ranks and an expert-parallel step, and drains nothing itself.
#
#   sbatch --nodelist='gpu[01-16]' --nodes=16 qualify.sbatch [FLAGS FOR PAIRS AND THE STEP...]
#
#   qualify-JOB/summary.md              the verdict and all four stages, on one page
#   qualify-JOB/drain.txt               the hosts to drain, as Slurm takes them; empty if none
#   qualify-JOB/measurements.{html,md,xml,jsonl}, selftest.xml
#
# It exits 3 on a suspect or a missed limit, 1 if a stage failed, and 2 on bad input.
# Give it 3 nodes or more, or a slow node cannot be told from its only peer.
# EPBENCH names the binary if it is not on the PATH. Variables such as EPBENCH_TRANSPORT
# reach every stage, and EPBENCH_RUN chooses the selftest's checks.
#SBATCH --job-name=epbench-qualify
#SBATCH --output=epbench-qualify-%j.log
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=30
set -euo pipefail

epbench=${EPBENCH:-epbench}
found=qualify-$SLURM_JOB_ID
records=$found/measurements.jsonl
mkdir -p "$found"
: >"$records"
: >"$found/measurements.md"
: >"$found/drain.txt"

# These are variables so that the flags take precedence.
export EPBENCH_FAIL_ON=${EPBENCH_FAIL_ON:-suspect}
checks=${EPBENCH_RUN:-'^connection/connect$|^end-to-end/each-step/'}
pairs=(env EPBENCH_SIZES="${EPBENCH_SIZES:-8,4M}" EPBENCH_ITERS="${EPBENCH_ITERS:-20}")
step=(env EPBENCH_MODEL="${EPBENCH_MODEL:-deepseek-v3}" EPBENCH_TOKENS="${EPBENCH_TOKENS:-128}")

stages=()
labels=()
declare -A outcomes
status=0

# stage NAME COMMAND... goes on past a failure, since a later stage may name its cause.
stage() {
	local name=$1 code=0
	echo "$name..." >&2
	"${@:2}" >"$found/$name.txt" 2>&1 || code=$?
	case $code in
	0) outcomes[$name]=passed ;;
	2) outcomes[$name]=REFUSED ;;
	3) outcomes[$name]="NOT PASSED" ;;
	*) outcomes[$name]=FAILED code=1 ;; # srun exits as its worst task did, which may be of a signal
	esac
	stages+=("$name")
	if ((code != 0 && (status == 0 || status == 3))); then
		status=$code
	fi
}

stage doctor srun "$epbench" doctor
stage selftest srun "$epbench" selftest --run="$checks" --output="$found/selftest.xml"
for name in "${stages[@]}"; do
	labels+=(--label="$name=${outcomes[$name]}")
done
measure=(srun "$epbench" --format=table --run-id="$found" --output="$records" "${labels[@]}" "$@")
stage pairs "${pairs[@]}" "${measure[@]}" --mode=pairs
stage step "${step[@]}" "${measure[@]}" --mode=e2e

# The records have been judged already, so the report is not to judge them again.
unset EPBENCH_FAIL_ON
if [[ -s $records ]]; then
	"$epbench" report "$records" --output="$found"/measurements.{html,md,xml} || status=$((status ? status : 1))
fi

# expand turns lines of host lists into a host a line.
expand() { tr -d "'" | xargs --no-run-if-empty --delimiter='\n' --max-args=1 scontrol show hostnames; }

# The report's verdict covers both records. This takes it out of Markdown.
alerts=$(sed -En 's/\\//g; s/^\*\*(SUSPECT|INCONCLUSIVE):\*\*/\1:/p' "$found/measurements.md")
hosts=$(sed -n 's/^SUSPECT: .* --exclude=//p' <<<"$alerts" | expand)
# An error that every node has is in the site's set-up, and draining would not mend it.
# Doctor gives the hosts' own names, which may differ from Slurm's by a domain.
faulty=$(sed -En 's/^[0-9]+ nodes.*: [0-9]+ errors? on ([^;]+);.*/\1/p' "$found/doctor.txt" | sed 's/\.[^,]*//g' | expand || true)
if (($(wc -w <<<"$faulty") < SLURM_JOB_NUM_NODES)); then
	for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
		if grep -qxF -- "${node%%.*}" <<<"$faulty"; then
			hosts+=$'\n'$node
		fi
	done
fi
drain=$(sed '/^$/d' <<<"$hosts" | sort --unique | paste --serial --delimiters=,)

if [[ -n $drain ]]; then
	drain=$(scontrol show hostlistsorted "$drain")
	echo "$drain" >"$found/drain.txt"
	verdict="drain $drain"
	status=$((status ? status : 3))
elif ((status != 0)); then
	verdict="not qualified"
elif [[ -n $alerts ]]; then
	verdict="no suspect, but inconclusive"
else
	verdict="qualified"
fi

# What a stage printed is indented, so that Markdown leaves it as text.
indent() { sed 's/^/    /'; }
{
	printf '# epbench: %s\n\n' "$verdict"
	{
		echo "job $SLURM_JOB_ID on $SLURM_JOB_NODELIST"
		[[ -z $alerts ]] || echo "$alerts"
		# A rank that crashes or hangs leaves no suspect, but its error names the node.
		for name in "${stages[@]}"; do
			if [[ ${outcomes[$name]} == FAILED || ${outcomes[$name]} == REFUSED ]]; then
				sed -n "/^epbench: warning: /d; s/^epbench:/$name:/p" "$found/$name.txt" | tail -n 1
			fi
		done
		[[ -z $drain ]] || echo "scontrol update NodeName='$drain' State=DRAIN Reason='epbench job $SLURM_JOB_ID'"
	} | indent
	printf '\n| Stage | Result |\n|---|---|\n'
	for name in "${stages[@]}"; do
		echo "| $name | ${outcomes[$name]} |"
	done
	for name in "${stages[@]}"; do
		printf '\n## %s\n\n' "$name"
		indent <"$found/$name.txt"
	done
} | tee "$found/summary.md"
exit "$status"
