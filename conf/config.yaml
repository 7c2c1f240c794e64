# The types, and the defaults that no file here sets, are in medqa_exp/config/schema.py.
defaults:
  - schema
  - _self_
  - dataset: medqa
  - subset: reference
  - condition: none
  - model: smollm2_135m
  - model@judge: null # typed as judge=NAME
  - model@embedder: null
  - protocol: zero_shot
  - prompt: reference
  - metric: reference
  - experiment: null
  - override hydra/sweeper: medqa_exp
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  job:
    name: medqa_exp
  run:
    dir: outputs/${command_id:}
  sweep:
    dir: outputs/${command_id:}
