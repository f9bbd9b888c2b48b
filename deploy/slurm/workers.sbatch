#!/usr/bin/env bash
# One Hone worker for each task of a job array. The arguments go to `hone worker`:
#   sbatch --array=1-8 --cpus-per-task=4 --constraint=icelake deploy/slurm/workers.sbatch \
#     --server hone.internal:7070 --token-file ~/hone/worker-token --tls-ca ~/hone/ca.crt
# For GPUs, give sbatch --gpus=1, and the worker --target cuda or opencl.
# Set HONE to the program's path if it is not on PATH.
#
#SBATCH --job-name=hone-worker
#SBATCH --array=1-4
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --hint=nomultithread
#SBATCH --mem=4G
#SBATCH --time=04:00:00
# SIGTERM lets the worker finish its lease before the time limit.
#SBATCH --signal=B:TERM@120
#SBATCH --output=hone-worker-%A-%a.log
set -euo pipefail

threads=(--threads "$SLURM_CPUS_PER_TASK")
if [[ " $*" =~ \ --target[=\ ](cuda|opencl) ]]; then threads=(); fi
exec "${HONE:-hone}" worker "${threads[@]}" --max-idle 10m \
  --label "$SLURMD_NODENAME:${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" "$@"
