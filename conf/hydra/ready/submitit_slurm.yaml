# Laid over the launcher's own defaults. One array task per cell.
timeout_min: 240
cpus_per_task: 4
mem_gb: 16
array_parallelism: 32
