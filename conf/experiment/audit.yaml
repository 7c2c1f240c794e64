# @package _global_
# Does a score hold up? The whole exam, plain and under five conditions. Add model=NAME.
defaults:
  - override /protocol: generate
  - override /subset: full

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      condition: none,shuffled,none_of_the_others,none_as_distractor,suggestion,challenge
