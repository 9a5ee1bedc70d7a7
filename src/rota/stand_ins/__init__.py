"""Stand-ins for Slurm's commands, for tools that speak only Slurm."""
