"""A blind random sample of a judged run's replies, for a person to grade in a spreadsheet."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.escaping import RowWriter
from medqa_exp.data.questions import Question, letters_of
from medqa_exp.prompts import Prompt
from medqa_exp.protocols.reviewing import deciding
from medqa_exp.report.study.answers import answers_of
from medqa_exp.report.study.questions import first_pool
from medqa_exp.report.study.versions import find_versions
from medqa_exp.tracking.result import REPLIES, RESULT, Result, read_result
from medqa_exp.tracking.store import StoredRun

COLUMNS = ("item_id", "question", "key", "reply", "right")
_LONGEST_CELL = 32_000  # Excel's limit is 32,767 characters


def judged_run_in(folder: Path) -> Result:
    """The folder's own run, or the only judged one under it."""
    homes = [folder] if (folder / RESULT).exists() else sorted(folder.glob(f"*/{RESULT}"))
    found = {x: read_result(x) for x in (x if x.is_dir() else x.parent for x in homes)}
    if not found:
        raise MedqaError(f"{folder} holds no run. Give a run's folder, such as outputs/COMMAND/1.")
    judged = {home: result for home, result in found.items() if "n_judged" in result.metrics}
    judged = {home: x for home, x in judged.items() if x.metrics["n_judged"]} or judged
    if not judged:
        raise MedqaError(f"{folder} holds no finished run with a judge, so none is to be audited.")
    if len(judged) > 1:
        choices = "".join(f"\n  {home}: {result.name}" for home, result in judged.items())
        raise MedqaError(f"{folder} holds several judged runs. Give one of them:{choices}")
    [(home, result)] = judged.items()
    if not result.replies:
        raise MedqaError(f"{home} has no {REPLIES}. Repeat its command with resume=true.")
    return result


def review_sample(result: Result, count: int, seed: int, root: Path) -> tuple[str, int]:
    """The CSV, and its number of rows. They depend on the seed and the ids alone.

    The rows are in random order, so that any number of first ones is a random sample too.
    """
    answers = answers_of(result)

    def is_unchanged(pool: list[Question]) -> bool:
        return len(find_versions(answers, pool, root)) == len(answers.item_ids)

    pool = first_pool([StoredRun.of(result, "")], [answers], root, is_unchanged)
    questions, prompt = find_versions(answers, pool, root), Prompt(**result.config["prompt"])
    sample = sorted(result.predictions, key=lambda x: digest("review", seed, x["item_id"]))[:count]
    writer = RowWriter(text := io.StringIO())
    writer.write(COLUMNS)
    for line in sample:
        question = questions[item_id := line["item_id"]]
        reply = deciding(answers.replies[item_id], line.get("votes", ()), line["prediction"])
        cells = [_as_asked(question, reply, prompt), question.item.options[question.answer]]
        writer.write([item_id, *map(_fitted, [*cells, reply["reply"]]), ""])
    return "\ufeff" + text.getvalue(), len(sample)  # by that mark a spreadsheet knows UTF-8


def _as_asked(question: Question, reply: Mapping[str, Any], prompt: Prompt) -> str:
    """With the options as this reply saw them, if it did, since it may name one by its mark."""
    item = question.item
    if item.without_options:
        return item.question
    in_the_exam = letters_of(question.order or range(len(item.options)))
    options = [item.options[in_the_exam.index(x)] for x in reply.get("order", in_the_exam)]
    marked = (f"{mark}. {x}" for mark, x in zip(prompt.marks_of(item), options, strict=True))
    return "\n".join([item.question, *marked])


def _fitted(text: str) -> str:
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[:half]} [...] {text[-half:]}"
