"""How a question file is understood, and whether it overlaps another. Loads no model."""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.base.process import silenced
from medqa_exp.cli.terminal import command, say
from medqa_exp.config.compose import compose
from medqa_exp.config.schema import DatasetSettings
from medqa_exp.contamination.copies import strongest
from medqa_exp.contamination.leaks import copies_among
from medqa_exp.data.pools import OpenedPool, has_pool, open_pool
from medqa_exp.data.questions import DEV, LETTERS, TEST, TRAIN, Question, question_key
from medqa_exp.prompts import Prompt

_GROUPS_SHOWN = 5


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp check", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "settings", nargs="*", help="as for dataset=files: dataset.answer_base=1 ..."
    )
    parser.add_argument("--json", action="store_true", help="print the questions, one a line")
    parser.add_argument("--config-dir", help="a folder of your own YAML files")
    arguments = parser.parse_intermixed_args(words)
    with command():
        logging.basicConfig(format="Warning: %(message)s")
        overrides = ["dataset=files", *arguments.settings]
        settings = compose(overrides, arguments.config_dir, {"dataset.test_file": arguments.file})
        pool = open_pool(settings.dataset, TEST, Path.cwd())
        if arguments.json:
            for question in pool.questions:
                print(_as_json(question))
            return
        named = None
        with suppress(MedqaError):  # some settings make no sense without a test file
            named = compose(overrides, arguments.config_dir).dataset
        _describe(pool, Prompt.of(settings.prompt), _overlaps(pool, settings.dataset, named))


def _overlaps(
    pool: OpenedPool, own: DatasetSettings, named: DatasetSettings | None
) -> Iterator[str]:
    """Compare this file with the train file. If no other is named, it may be a train file."""
    root, holder = Path.cwd(), "this file"
    train = open_pool(own, TRAIN, root) if own.train_file else pool
    if train.origin.source != pool.origin.source:
        holder = str(own.train_file)
        yield _overlap(train, pool, holder, "this file")
    elif named and has_pool(named, TEST):
        yield _against(pool, named)
    else:  # no exam was named, so the hub is left alone
        medqa, demo = (compose([f"dataset={name}"]).dataset for name in ("medqa", "demo"))
        how = "not checked against MedQA: set MEDQA_DATA_DIR, or add dataset=medqa"
        yield _against(pool, medqa) if medqa.folder else how
        ours = [question.item for question in open_pool(demo, TEST, root).questions]
        if copies_among(ours, [question.item for question in pool.questions]):
            yield _against(pool, demo)
    if own.dev_file:
        yield _overlap(train, open_pool(own, DEV, root), holder, own.dev_file)


def _against(train: OpenedPool, dataset: DatasetSettings) -> str:
    name = dataset.test_file or f"the test pool of {dataset.name}"
    try:
        with silenced("medqa_exp"):
            return _overlap(train, open_pool(dataset, TEST, Path.cwd()), "this file", name)
    except MedqaError as error:
        return f"not checked against {name}. {error}"


def _overlap(train: OpenedPool, tested: OpenedPool, holder: str, owner: str) -> str:
    items = [x.item for x in tested.questions]
    best = strongest(
        copies_among([x.item for x in tested.questions], [x.item for x in train.questions])
    )
    said = f"{holder} holds {len(best) or 'none'} of the {len(items)} questions of {owner}"
    if not best:
        return said
    kinds = Counter(hit.leak for hit in best.values())
    pairs = [f"{items[x].id} as its question {best[x].record}" for x in sorted(best)[:3]]
    return f"{said}: {kinds['exact']} exact, {kinds['near']} near (such as {'; '.join(pairs)})"


def _as_json(question: Question) -> str:
    item = question.item
    fields = {"item_id": item.id, "question": item.question, "options": item.options}
    own_id = {"source_id": question.source_id} if question.source_id else {}
    return json.dumps(fields | {"answer": LETTERS[question.answer]} | own_id)


def _describe(pool: OpenedPool, prompt: Prompt, overlaps: Iterable[str]) -> None:
    questions = pool.questions
    widths = Counter(len(question.item.options) for question in questions)
    answers = Counter(question.answer for question in questions)
    groups = grouped((question.item for question in questions), question_key)
    repeated = [" = ".join(x.id for x in same[:_GROUPS_SHOWN]) for same in groups if len(same) > 1]
    examples = f" (such as {'; '.join(repeated[:_GROUPS_SHOWN])})" if repeated else ""
    say(f"File        {pool.origin.source}")
    say(f"Layout      {pool.origin.layout}")
    say(f"Questions   {len(questions)}")
    say("Options     " + ", ".join(f"{k} in {n} questions" for k, n in sorted(widths.items())))
    say("Answers     " + ", ".join(f"{LETTERS[i]} {answers[i]}" for i in range(max(widths))))
    say(f"Duplicates  {len(questions) - len(groups)}{examples}")
    for overlap in overlaps:
        say(f"Overlap     {overlap}")
    request = prompt.ask_letters(questions[0].item)
    say(f"\nThe first question, {questions[0].item.id}, as a model reads it:\n", "bold")
    say(request.context)
    say(f"\nThe right continuation: {json.dumps(request.continuations[questions[0].answer])}")
