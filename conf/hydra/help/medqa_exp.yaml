app_name: medqa_exp
header: Test language models and text encoders on medical exam questions.
footer: --cfg job prints the composed config; --hydra-help lists Hydra's own flags.
template: |
  ${hydra.help.header}

  Examples:
    python -m medqa_exp dataset=demo model=distilgpt2
    python -m medqa_exp -m model=distilgpt2,minilm protocol=zero_shot,probe
    python -m medqa_exp -m model=hf model.id=openai-community/gpt2,./my-checkpoint
    python -m medqa_exp dataset=files dataset.test_file=exam.csv subset=full
    python -m medqa_exp experiment=prompt_ablation dataset=demo

  Other commands, each with its own --help:
    python -m medqa_exp.report   the leaderboard and paired comparisons
    python -m medqa_exp.show     the exact text that a model reads for a question
    python -m medqa_exp.check    how a question file is understood
    python -m medqa_exp.sync     log results that did not reach MLflow

  Groups (group=option; with -m, group=a,b runs both):
  $APP_CONFIG_GROUPS
  Keys (group.key=value):
  $CONFIG
  ${hydra.help.footer}
