"""`--help`. Hydra's own takes twice as long, because it lists every group of every plugin."""

from collections.abc import Sequence

from medqa_exp.cli.main import COMMANDS
from medqa_exp.config.compose import outline

_TEXT = """\
Test language models and text encoders on medical exam questions.

Examples (python -m medqa_exp is the same program):
  medqa-exp dataset=demo model=distilgpt2
  medqa-exp -m model=distilgpt2,minilm protocol=zero_shot,probe
  medqa-exp -m model=openai-community/gpt2,./my-checkpoint
  medqa-exp -m model=hf 'model.id=glob(run1/checkpoint-*)' subset.pool=dev subset=full
  medqa-exp model=smollm2_360m_instruct protocol=cot protocol.samples=5
  medqa-exp model=openai model.id=NAME model.base_url=http://localhost:8000/v1 protocol=cot
  medqa-exp model=saved model.id=replies.jsonl protocol=cot subset=full
  medqa-exp dataset=files dataset.test_file=exam.csv subset=full
  medqa-exp experiment=audit model=smollm2_360m_instruct
  medqa-exp -m model=qwen3_8b protocol=generate condition=none,no_options judge=qwen2_5_7b_instruct
  medqa-exp model=qwen3_8b protocol=medprompt embedder=minilm
  medqa-exp experiment=prompt_ablation dataset=demo

Other commands, each with its own --help:
{commands}

Groups (group=option; with -m, group=a,b runs both):
{groups}
  judge, embedder: none, or any option of model, with its keys

Keys (group.key=value):
{keys}
--config-dir FOLDER adds your own YAML files; --cfg job prints the composed config;
--config-path RUN repeats a saved run; --hydra-help lists Hydra's own flags."""


def show_help(overrides: Sequence[str], config_dir: str | None) -> None:
    options, keys = outline(overrides, config_dir)
    commands = "\n".join(f"  medqa-exp {name:8}{meaning}" for name, meaning in COMMANDS.items())
    groups = "\n".join(f"  {group}: {', '.join(names)}" for group, names in options.items())
    print(_TEXT.format(commands=commands, groups=groups, keys=keys))
