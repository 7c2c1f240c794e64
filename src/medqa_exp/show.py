"""`python -m medqa_exp.show`: the exact text that a model reads. Loads no weights."""

import argparse
import json
from pathlib import Path

from medqa_exp.cli.terminal import command, say
from medqa_exp.config import compose
from medqa_exp.data.questions import LETTERS, Item
from medqa_exp.data.subset import Exam, load_exam
from medqa_exp.errors import MedqaError
from medqa_exp.models.cache import Cache
from medqa_exp.models.capabilities import Request
from medqa_exp.models.model import Model
from medqa_exp.protocols import build_protocol


def main() -> None:
    parser = argparse.ArgumentParser("python -m medqa_exp.show", description=__doc__)
    parser.add_argument("settings", nargs="*", help="as for a run: model=gpt2 prompt=numbers ...")
    parser.add_argument("--item", default="0", help="an item id, or a place in the subset from 0")
    parser.add_argument("--config-dir", help="a folder of your own YAML files")
    arguments = parser.parse_intermixed_args()
    with command():
        settings, root = compose(arguments.settings, arguments.config_dir), Path.cwd()
        protocol, prompt = build_protocol(settings.protocol), settings.prompt
        exam = load_exam(settings.dataset, settings.subset, root, protocol.n_train or 0)
        item = _choose(exam, arguments.item)
        model = Model(settings.model, root, Cache.open(settings.cache, root))
        model.require(protocol.capability, chat=prompt.uses_chat(*protocol.templates))
        for one in protocol.inputs(prompt, item, exam.train):
            say(f"--- {item.id}, {settings.protocol.name}, {prompt.name}, {model.name}", "bold")
            if isinstance(one, Request):
                _show_request(model, one)
            else:
                [(tokens, truncated)] = model.encoder.texts([one])
                say(one)
                say(f"--- {len(tokens)} tokens{', after losing its end' * truncated}\n", "dim")


def _choose(exam: Exam, wanted: str) -> Item:
    for place, question in enumerate(exam.test):
        if wanted in (str(place), question.item.id):
            return question.item
    raise MedqaError(
        f"--item {wanted} is not among the subset's {len(exam.test)} questions. Give a place from "
        f"0, or an id such as {exam.test[0].item.id}; subset=full has them all."
    )


def _show_request(model: Model, request: Request) -> None:
    encoded, tokenizer = model.encoder.request(request), model.encoder.tokenizer
    n_context = len(encoded.inputs[0]) - len(encoded.targets[0]) + 1
    text = tokenizer.decode(encoded.inputs[0][:n_context]) if encoded.truncated else encoded.text
    say(text)
    cut = ", after losing its start" * encoded.truncated
    say(f"--- {n_context} tokens{cut}, ending in {json.dumps(text[-12:])}. Continuations:", "dim")
    for letter, words, ids in zip(LETTERS, request.continuations, encoded.targets, strict=False):
        tokens = tokenizer.convert_ids_to_tokens(ids.tolist())
        say(f"{letter}  {json.dumps(words, ensure_ascii=False)}  {tokens}")
    say()


if __name__ == "__main__":
    main()
