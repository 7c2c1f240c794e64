# @package _global_
# Medprompt's steps, each on and off: examples, reasoning, nearest examples, and shuffled votes.
# Add model=NAME. Cells that differ in nothing, such as two selections of 0 examples, share their replies.
defaults:
  - override /model@embedder: minilm
  - override /subset: full

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      protocol: generate,cot,medprompt
      protocol.shots: 0,5
      protocol.select: first,nearest
