# shellcheck shell=bash
# The launcher of parallel jobs (docs/cluster.md). The driver calls it like Kaldi's run.pl:
#   $cmd --max-jobs-run N --gpu 0 JOB=1:N exp/log/name.JOB.log command ...

cmd_backend=${cmd_backend:-local}

case $cmd_backend in
local) export cmd="voiceqa run-local" ;;
slurm) export cmd="voiceqa run-slurm --cpus 1" ;; # options such as --sbatch partition=short --sbatch mem=8G
queue) export cmd="queue.pl" ;;                   # your cluster's Kaldi launcher, on PATH
*) echo "error: cmd_backend must be local, slurm or queue, got $cmd_backend" >&2 && exit 2 ;;
esac
