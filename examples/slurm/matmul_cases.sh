#!/bin/bash
# Multiplies and checks one case in each task of a job array:
#
#   sbatch examples/slurm/matmul_cases.sh CASES [RESULTS]
#
# Task N reads CASES/N/input0.raw and input1.raw, writes RESULTS/N.raw, and fails unless that matches
# CASES/N/output.raw. Give your site's --account and --partition to sbatch.
#SBATCH --job-name=matmul
#SBATCH --array=0-9
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=00:05:00
#SBATCH --output=matmul-%A-%a.log
set -euo pipefail

task=${SLURM_ARRAY_TASK_ID:?submit this with sbatch, or set it to the number of a case}
folder=${1:?name the folder that holds the cases}/$task
results=${2:-results}
# Left to itself, indwell would run so small a product on the CPU, which is done before CUDA has started.
device=${DEVICE:-${SLURM_JOB_GPUS:+cuda}}

mkdir -p "$results"
"${INDWELL:-indwell}" matmul "$folder/input0.raw" "$folder/input1.raw" -o "$results/$task.raw" \
  --check "$folder/output.raw" --device "${device:-auto}"
