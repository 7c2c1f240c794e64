# @package _global_
# Two models under every shipped format and the control.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: distilgpt2,smollm2_135m_instruct
      prompt: reference,parentheses,numbers,instruction,answer_cue,trailing_space,chat,options_only
