"""A blind random sample of a judged run's replies, for a person to grade in a spreadsheet."""

import io
from pathlib import Path

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.escaping import RowWriter
from medqa_exp.data.questions import Question
from medqa_exp.prompts import Prompt
from medqa_exp.protocols.reviewing import cells_of
from medqa_exp.report.study.answers import answers_of
from medqa_exp.report.study.questions import first_pool
from medqa_exp.report.study.versions import find_versions
from medqa_exp.tracking.result import REPLIES, RESULT, Result, read_result
from medqa_exp.tracking.store import StoredRun

COLUMNS = ("item_id", "question", "key", "reply", "right")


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
    for item_id in (line["item_id"] for line in sample):
        writer.write([item_id, *cells_of(questions[item_id], answers.replies[item_id], prompt), ""])
    return "\ufeff" + text.getvalue(), len(sample)  # by that mark a spreadsheet knows UTF-8
