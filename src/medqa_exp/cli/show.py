"""The exact text that a model reads, and for an id what the runs answered. Loads no weights."""

import argparse
import json
from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import MedqaError, masked
from medqa_exp.base.process import silenced
from medqa_exp.cli.answers import boards_with, show_answers
from medqa_exp.cli.terminal import command, say
from medqa_exp.conditions.applying import refuse_unless_it_suits, shown_under
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import Settings
from medqa_exp.config.shipped import shipped
from medqa_exp.data.questions import LETTERS, TEST, TESTED, Item, Question
from medqa_exp.data.subset import Exam, load_exam
from medqa_exp.models.cached import CachedModel
from medqa_exp.models.capabilities import EMBED, Reply
from medqa_exp.models.hf.text.tokens import WindowedTokenizer, tokenized_prompts
from medqa_exp.prompts import Prompt, ReplyRequest, Request, key_of
from medqa_exp.protocols.generate import Generate
from medqa_exp.protocols.judging import case_of
from medqa_exp.protocols.samples import Sample
from medqa_exp.setup.models import at_work, open_model, open_second_models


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
        settings.subset.n_test = settings.subset.ids = None
    refuse_unless_it_suits(settings)
    n_train = 0 if protocol.capability == EMBED else protocol.n_train  # a head's are never shown
    exam = load_exam(settings.dataset, settings.subset, root, n_train)
    question, model = _choose(exam, wanted), open_model(settings.model, settings, root)
    model.require(protocol.capability, chat=prompt.uses_chat(*protocol.templates))
    shown = shown_under(settings.condition, replace(exam, test=[question]), root)
    [question] = shown.questions
    seconds = open_second_models(settings, root)

    def inputs(item: Item) -> Sequence[Any]:
        if isinstance(protocol, Generate):  # its examples may come from the models
            embedder = seconds["embedder"].from_the_cache() if "embedder" in seconds else None
            with suppress(LookupError), silenced("medqa_exp"):
                return protocol.inputs(prompt, item, exam.train, model.from_the_cache(), embedder)
        return protocol.inputs(prompt, item, exam.train)

    if shown.has_second_turn:
        lines = [_first_reply(model, prompt, question.item, x) for x in inputs(question.item.plain)]
        if (question := shown.condition.after(question, lines)) is None:
            raise MedqaError(f"After the model's reply, {shown.name} does not apply to this one.")
    title = [question.item.id, settings.protocol.name, prompt.name, shown.name, model.name]
    for one in inputs(question.item):
        say(f"--- {', '.join(filter(None, title))}", "bold")
        _show(model.backend, one)
    if judge := at_work(seconds).get("judge"):
        case = case_of(Reply("the model's reply"), question.item, prompt.marks_of(question.item))
        say(f"--- {question.item.id}, the first order for the judge {judge.model.name}", "bold")
        _show(judge.model.backend, judge.requests(case)[0])


def _first_reply(model: CachedModel, prompt: Prompt, item: Item, request: ReplyRequest) -> dict:
    """The cached one. Without it, the second turn shows as if the model had chosen nothing."""
    try:
        [reply] = model.from_the_cache().generate([request])
    except LookupError:
        return {"reply": "[the model's first reply]", "prediction": None}
    sample = Sample.of(reply, request.item, prompt.marks_of(item))
    if sample.option is None:
        return {"reply": sample.reply.text, "prediction": None}
    chosen = item.options.index(request.item.options[sample.option])
    return {"reply": sample.reply.text, "prediction": LETTERS[chosen]}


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


def _dropped(read: Any) -> str:
    counts = {"passages": read.passages_dropped, "examples": read.examples_dropped}
    return "".join(f", without {count} of its {name}" for name, count in counts.items() if count)


def _size(tokens: Sized, part: str, is_cut: bool) -> str:
    return f"{len(tokens)} tokens, after losing its {part}" if is_cut else f"{len(tokens)} tokens"


def _choose(exam: Exam, wanted: str) -> Question:
    for place, question in enumerate(exam.test):
        if wanted in (str(place), question.item.id):
            return question
    raise MedqaError(
        f"--item {wanted} is not among the {len(exam.test)} questions. Give a place in the subset "
        f"from 0, or an id from {exam.pool_ids[0]} to {exam.pool_ids[-1]}."
    )


def _show_request(windowed: WindowedTokenizer, request: Request) -> None:
    read, tokenizer = windowed.request(request), windowed.tokenizer
    text = tokenizer.decode(read.context) if read.truncated else read.text
    say(text)
    size = _size(read.context, "start", read.truncated) + _dropped(read)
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
    size = _size(read.tokens, "start", read.truncated) + _dropped(read)
    say(f"--- {size}. Up to {read.limit} more, {how}.\n", "dim")
