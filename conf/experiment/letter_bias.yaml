# @package _global_
# How much of a score is a taste for one letter? rotated moves the letters; cloze shows none.
defaults:
  - override /metric: full

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: distilgpt2,smollm2_135m
      protocol: zero_shot,rotated,cloze
