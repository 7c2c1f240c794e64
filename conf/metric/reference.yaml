# Accuracy with a percentile bootstrap interval, letter shares and baselines.
resamples: 1000
confidence: 0.95
seed: 20261006
