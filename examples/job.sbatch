#!/bin/sh
# Usage: sbatch [--nodes=N] job.sbatch invert A.npy -o X.npy
#SBATCH --job-name=invgrid
#SBATCH --nodes=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
exec invgrid-launch --slurm "$@"
