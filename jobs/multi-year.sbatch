#!/bin/bash
# From the project's folder, on a file system that all nodes share: sbatch jobs/multi-year.sbatch
# Submit it again if the time runs out. Dask has no password: use a network that you trust.
#SBATCH --job-name=stormlens
#SBATCH --ntasks=32
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=2G
#SBATCH --time=24:00:00
set -eu
source .venv/bin/activate
export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False  # it takes the GIL from the tasks
scheduler="$PWD/scheduler-$SLURM_JOB_ID.json"
trap 'kill $(jobs -p); rm -f "$scheduler"' EXIT

dask scheduler --scheduler-file "$scheduler" --port 0 --dashboard-address 127.0.0.1:0 &
until [ -s "$scheduler" ]; do kill -0 $!; sleep 1; done
srun dask worker --scheduler-file "$scheduler" --nthreads 4 --dashboard-address 127.0.0.1:0 &
stormlens run jobs/multi-year.toml --scheduler "$scheduler"
