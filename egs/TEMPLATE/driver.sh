#!/usr/bin/env bash
# The stages of every recipe. Usage: driver.sh RECIPE_DIR CORPUS_VARIABLE DEFAULT_CONF [options]
set -euo pipefail

recipe=$1 corpus=$2 conf=$3
shift 3

# shellcheck disable=SC2034  # read by name
stage=1 stop_stage=7 nj="" ngpu=0 table="" as_paper=false tag="" asr_model="" ssl_model=""
data_conf=conf/data.yaml datadir=data dumpdir=dump expdir=exp set="" seeds=""
plan_options=(conf table as_paper tag asr_model ssl_model set seeds)
plan_options+=(data_conf datadir dumpdir expdir ngpu)
# shellcheck disable=SC2034  # read by parse_options.sh
options=(stage stop_stage nj "${plan_options[@]}") repeatable=(set)
# shellcheck disable=SC2034
help_message="Usage: run.sh [options]

Stages
  1  read the corpus, from \$$corpus or db.sh        $datadir/all
  2  segment, make utterances, split by patient    $datadir/<set>
  3  cache features                                $dumpdir
  4  train                                         $expdir/<name>
  5  predict                                       $expdir/<name>/<set>
  6  score                                         $expdir/RESULTS.md
  7  pack the model for voiceqa assess             $expdir/<name>/model

Options
  --stage N, --stop_stage N   the first and last stage to run (default: $stage to $stop_stage)
  --conf FILE                 the experiment (default: $conf)
  --table NAMES               instead, every row of these tables of conf/tables.yaml: 2 or 1,2 or all
  --as_paper                  train with the paper's settings (conf/as_paper.yaml); needs a GPU
  --set KEY=VALUE             override a key of the config, as in training.loss=mse; may be repeated
  --seeds N                   train each network N times, and report the mean
  --tag NAME                  a suffix for the experiment's name, to keep several runs of a config
  --asr_model NAME_OR_DIR     another Whisper
  --ssl_model NAME_OR_DIR     another HuBERT, wav2vec2 or WavLM
  --nj N                      concurrent jobs (default: one per core, at most 4)
  --ngpu N                    GPUs to use, one job on each (default: $ngpu)
  --data_conf FILE            the utterance and split settings (default: $data_conf)
  --datadir, --dumpdir, --expdir DIR
                              output directories, relative to the recipe"

die() {
    echo "error: $*" >&2
    exit 2
}

VOICEQA_ROOT=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=utils/parse_options.sh
. "$VOICEQA_ROOT/utils/parse_options.sh"

[[ $stage =~ ^[1-7]$ ]] || die "--stage takes an integer from 1 to 7, got '$stage'"
[[ $stop_stage =~ ^[1-9][0-9]*$ && $stop_stage -ge $stage ]] ||
    die "--stop_stage takes an integer >= --stage ($stage), got '$stop_stage'"
[[ $nj =~ ^([1-9][0-9]*)?$ ]] || die "--nj takes an integer >= 1, got '$nj'"
[[ $seeds =~ ^([1-9][0-9]?)?$ ]] || die "--seeds takes an integer from 1 to 99, got '$seeds'"
[[ $ngpu =~ ^(0|[1-9][0-9]*)$ ]] || die "--ngpu takes an integer >= 0, got '$ngpu'"
[[ $as_paper =~ ^(true|false)$ ]] || die "--as_paper takes true or false, got '$as_paper'"
cpu_count=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
nj=${nj:-$((ngpu > 0 ? ngpu : cpu_count < 4 ? cpu_count : 4))}
((ngpu == 0 || nj <= ngpu)) || nj=$ngpu

# Input paths may also be relative to the caller's working directory.
for name in "$corpus" conf data_conf asr_model ssl_model; do
    value=${!name:-}
    if [[ -n $value && $value != /* && -e $value && ! -e $recipe/$value ]]; then
        printf -v "$name" %s "$PWD/$value"
    fi
done
cd "$recipe"
# shellcheck source=egs/TEMPLATE/path.sh
. ./path.sh
# shellcheck source=egs/TEMPLATE/cmd.sh
. ./cmd.sh
set -a  # a config may name these variables
# shellcheck source=egs/TEMPLATE/db.sh
. ./db.sh
set +a

plan=()
for name in "${plan_options[@]}"; do
    plan+=("--$name=${!name}")
done
label=$(basename "${conf%.*}")
[ -z "$table" ] || label=table_$table
[ "$as_paper" = false ] || label+=_as_paper
label+=${tag:+_$tag}
label=${label//[^[:alnum:]_.-]/_}  # queue.pl passes the log path through a shell
logdir=$expdir/log/${label//JOB/job}

# Usage: begin_stage NUMBER TITLE. Log the title if the stage is selected; otherwise return 1.
begin_stage() {
    ((stage <= $1 && $1 <= stop_stage)) && echo "$(date +%T) Stage $1: $2" >&2
}

# Run a command in the background and wait, since bash defers traps during a foreground command.
run_step() {
    "$@" <&0 &
    wait $!
}

# Usage: launch_jobs STEP. Run the step's pending jobs in parallel.
launch_jobs() {
    local job_list=$logdir/$1.$$.jobs job_count
    job_count=$(voiceqa list-jobs "$1" "$job_list" --nj "$nj" "${plan[@]}")
    if ((job_count > 0)); then
        echo "$job_count jobs, logging to $logdir/$1.*.log" >&2
        # shellcheck disable=SC2086  # $cmd includes its options
        run_step $cmd --max-jobs-run "$nj" --gpu $((ngpu > 0)) JOB=1:"$job_count" \
            "$logdir/$1.JOB.log" voiceqa "$1" "$job_list" JOB
    fi
}

# Usage: terminate_jobs EXIT_STATUS
terminate_jobs() {
    # shellcheck disable=SC2046
    kill $(jobs -p) 2>/dev/null || true
    wait
    echo "Stopped. Run the same command again to resume." >&2
    exit "$1"
}

export VOICEQA_DRIVER_PID=$$
trap 'terminate_jobs 129' HUP
trap 'terminate_jobs 130' INT
trap 'terminate_jobs 143' TERM
trap 'rm -f "$logdir"/*.$$.jobs' EXIT

# If a private corpus's variable is empty, report that before any encoder is downloaded.
[[ -n ${!corpus} || $stage -gt 1 ]] || voiceqa prepare local/prepare.py "" "$datadir/all"
run_step voiceqa check --stages "$stage" "$stop_stage" "${plan[@]}"

if begin_stage 1 "read the corpus"; then
    run_step voiceqa prepare local/prepare.py "${!corpus}" "$datadir/all"
    run_step voiceqa prepare-controls "${plan[@]}"
fi
input_hash=""
if ((stage == 1 && stop_stage > 2)); then
    input_hash=$(voiceqa stamp "$stop_stage" "${plan[@]}")
    if [ "$input_hash" = "done" ]; then
        echo "Nothing has changed since this command last ran. Its results are in $(cd "$expdir" && pwd)" >&2
        exit 0
    fi
fi
if begin_stage 2 "segment, make utterances, split by patient"; then
    run_step voiceqa make-sets "${plan[@]}"
fi
if begin_stage 3 "cache features"; then
    launch_jobs extract
    run_step voiceqa index-features "${plan[@]}"
fi
if begin_stage 4 "train"; then
    launch_jobs train
fi
if begin_stage 5 "predict"; then
    launch_jobs predict
fi
if begin_stage 6 "score"; then
    run_step voiceqa score "${plan[@]}"
fi
if begin_stage 7 "pack"; then
    run_step voiceqa pack "${plan[@]}"
fi
[ -z "$input_hash" ] || voiceqa stamp "$stop_stage" --finished "$input_hash" "${plan[@]}"
echo "$(date +%T) Done in $((SECONDS / 60)) min $((SECONDS % 60)) s" >&2
