# @package _global_
# The reference benchmark: a causal model and an encoder under both reference protocols.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: smollm2_135m,minilm
      protocol: zero_shot,probe
