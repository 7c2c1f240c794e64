# Laid over the launcher's own defaults. Each worker holds a model, so memory bounds n_jobs.
n_jobs: 2
batch_size: 1
