"""The exact text that a model reads, and for an id what the runs answered. Loads no weights."""

import argparse
import json
from collections.abc import Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError, masked
from medqa_exp.cli.answers import boards_with, show_answers
from medqa_exp.cli.terminal import command, say
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import Settings
from medqa_exp.config.shipped import shipped
from medqa_exp.data.questions import LETTERS, TEST, TESTED, Item
from medqa_exp.data.subset import Exam, load_exam
from medqa_exp.models.hf.text.tokens import WindowedTokenizer, tokenized_prompts
from medqa_exp.prompts import Prompt, ReplyRequest, Request, key_of
from medqa_exp.run import open_model


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp show", description=__doc__)
    parser.add_argument("settings", nargs="*", help="as for a run: model=gpt2 prompt=numbers ...")
    parser.add_argument("--item", default="0", help="an item id, or a place in the subset from 0")
    parser.add_argument("--config-dir", help="a folder of your own YAML files")
    arguments = parser.parse_intermixed_args(words)
    wanted, overrides = arguments.item, arguments.settings
    with command():
        pool = TESTED.get(wanted.rpartition("-")[0].rpartition("-")[2], TEST)
        if dataset := pool.dataset_of(wanted):
            overrides = [*overrides, f"subset.pool={pool.name}"]
        chosen = any(x.lstrip("+").startswith(("dataset", "experiment")) for x in overrides)
        if dataset in shipped("dataset") and dataset != "files" and not chosen:
            overrides = [*overrides, f"dataset={dataset}"]
        settings = compose(overrides, arguments.config_dir)
        boards = boards_with(wanted, dataset) if dataset else []
        is_other_exam = dataset != settings.dataset.name and not arguments.settings
        try:
            if not (boards and (is_other_exam or settings.model.is_made_elsewhere)):
                _show_inputs(settings, wanted)
        finally:  # a model that cannot be had does not hide them
            show_answers(boards, wanted)


def _show_inputs(settings: Settings, wanted: str) -> None:
    protocol, prompt, root = settings.protocol.build(), Prompt.of(settings.prompt), Path.cwd()
    if not hasattr(protocol, "inputs"):
        raise MedqaError(f"{settings.protocol._target_} has no method `inputs` to show.")
    if not wanted.isdecimal():  # an id, which may lie outside the subset
        settings.subset.n_test = None
    exam = load_exam(settings.dataset, settings.subset, root, protocol.n_train or 0)
    item, model = _choose(exam, wanted), open_model(settings, root)
    model.require(protocol.capability, chat=prompt.uses_chat(*protocol.templates))
    for one in protocol.inputs(prompt, item, exam.train):
        say(f"--- {item.id}, {settings.protocol.name}, {prompt.name}, {model.name}", "bold")
        _show(model.backend, one)


def _show(backend: Any, one: Request | ReplyRequest | str) -> None:
    as_json = partial(json.dumps, indent=1, ensure_ascii=False)
    if hasattr(backend, "sent_for") and not isinstance(one, str):
        for path, body in backend.sent_for(one):
            say(masked(f"POST {backend.base_url}{path}\n{as_json(body)}"))
    elif not hasattr(backend, "windowed"):  # how it makes tokens is its own affair
        say(one if isinstance(one, str) else as_json(key_of(one)))
    elif isinstance(one, Request):
        _show_request(backend.windowed, one)
    elif isinstance(one, ReplyRequest):
        _show_reply_request(backend.windowed, one)
    else:
        [(tokens, truncated)] = backend.windowed.texts([one])
        say(one)
        say(f"--- {_size(tokens, 'end', truncated)}\n", "dim")


def _size(tokens: Sized, part: str, is_cut: bool) -> str:
    return f"{len(tokens)} tokens, after losing its {part}" if is_cut else f"{len(tokens)} tokens"


def _choose(exam: Exam, wanted: str) -> Item:
    for place, question in enumerate(exam.test):
        if wanted in (str(place), question.item.id):
            return question.item
    raise MedqaError(
        f"--item {wanted} is not among the {len(exam.test)} questions. Give a place in the subset "
        f"from 0, or an id from {min(exam.pool_ids)} to {max(exam.pool_ids)}."
    )


def _show_request(windowed: WindowedTokenizer, request: Request) -> None:
    read, tokenizer = windowed.request(request), windowed.tokenizer
    text = tokenizer.decode(read.context) if read.truncated else read.text
    say(text)
    size = _size(read.context, "start", read.truncated)
    say(f"--- {size}, ending in {json.dumps(text[-12:])}. Continuations:", "dim")
    for letter, words, ids in zip(LETTERS, read.continuations, read.targets, strict=False):
        tokens = tokenizer.convert_ids_to_tokens(ids.tolist())
        say(f"{letter}  {json.dumps(words, ensure_ascii=False)}  {tokens}")
    say()


def _show_reply_request(windowed: WindowedTokenizer, request: ReplyRequest) -> None:
    [read] = tokenized_prompts(windowed, [request])
    say(windowed.tokenizer.decode(read.tokens) if read.truncated else read.text)
    how = "greedily"
    if request.temperature:
        how = f"at temperature {request.temperature} with the seed {request.seed}"
    if read.stop:
        how += f", stopping before {json.dumps(read.stop, ensure_ascii=False)}"
    size = _size(read.tokens, "start", read.truncated)
    say(f"--- {size}. Up to {read.limit} more, {how}.\n", "dim")
