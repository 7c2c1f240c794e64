"""What MLflow's UI shows of a run before it is opened: its name and its description."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import PurePath

from medqa_exp.base.errors import redact
from medqa_exp.base.escaping import markdown_text
from medqa_exp.config.exams import DEMO_NOTE
from medqa_exp.config.schema import SECOND_MODELS, Settings
from medqa_exp.setup import LONGEST_VALUE
from medqa_exp.setup.planned import planned_setup
from medqa_exp.tracking.legal import LONGEST_NAME
from medqa_exp.tracking.result import Result, n_asked

_WORD = re.compile(r"[^-_/( ]*[-_/( ]|.+")
_IN_EXAM_NAME = (
    "dataset",
    "dataset.label",
    "subset",
    "subset.n_test",
    "subset.pool",
    "dataset.where",
)


def exam_name(settings: Settings) -> str:
    """Such as `medqa`, `demo dev (8)`, `files: exam.csv` or a label."""
    dataset, subset = settings.dataset, settings.subset
    own = None if dataset.label else dataset.own_file(subset.pool)
    file = f": {PurePath(own).name}" if own else ""
    part = "saved" if subset.saved else subset.n_test or PurePath(subset.ids or "").name
    size = f" ({part})" if part else ""
    name = dataset.label or dataset.name + dataset.narrowed_to
    return with_pool(name, subset.pool) + file + size


def with_pool(dataset: str, pool: str) -> str:
    return dataset if pool == "test" else f"{dataset} {pool}"


def run_names(cells: Sequence[Settings], variants: Sequence[Sequence[str]]) -> list[str]:
    """For a command's cells. The UI shows some 20 characters, so what differs comes first."""
    models = [cell.model.name for cell in cells]
    ends = [cell.model.label or PurePath(cell.model.name).name for cell in cells]
    protocols = [planned_setup(cell)["protocol"].label() for cell in cells]
    columns = [
        _telling(ends if len(set(ends)) == len(set(models)) else models),
        _telling(protocols),
        [str(cell.prompt.name) for cell in cells],
        ["" if cell.condition.is_plain else cell.condition.name for cell in cells],
        [exam_name(cell).removeprefix("files: ") for cell in cells],
        list(map(_briefly, variants)),
    ]
    columns.sort(key=lambda x: (0, max(map(len, x))) if len(set(x)) > 1 else (1, 0))
    names = [
        " | ".join(dict.fromkeys(filter(None, parts)))
        for parts in zip(*columns, protocols, models, strict=True)
    ]
    return [redact(name).replace("\0", "")[:LONGEST_NAME] for name in names]


def _briefly(overrides: Sequence[str]) -> str:
    """Drop the overrides that the exam's name shows, and the group of every other."""
    pairs = (override.lstrip("+").split("=", 1) for override in overrides)
    return " ".join(f"{k.rpartition('.')[2]}={x}" for k, x in pairs if k not in _IN_EXAM_NAME)


def _telling(names: list[str]) -> list[str]:
    """Long names without the words that they all begin or end with."""
    if len(set(names)) == 1 or max(map(len, names)) <= 12:
        return names
    words = [_WORD.findall(name) for name in names]
    for _ in range(2):  # from the front, then from the back
        shared = min(len(commonprefix(words)), min(map(len, words)) - 1)
        words = [some[shared:][::-1] for some in words]
    short = ["".join(some) for some in words]
    return names if short == names else [name.rstrip("-_/(), ") for name in short]


def for_charts(result: Result) -> dict[str, float]:
    """Its accuracy under further names. One with a slash gets a section, which comes first."""
    setup = result.setup
    exam = with_pool(setup["exam"].name, setup.pool).replace("/", "_")
    names = [f"accuracy/{exam} - {n_asked(result.metrics)} questions"]
    return dict.fromkeys(
        [*names, "accuracy_by_step"] if setup.checkpoint else names, result.accuracy
    )


def description(result: Result) -> str:
    """Markdown: a line that sums the run up, then its warnings."""
    setup = result.setup
    what = f"{result.model}, {setup['protocol'].label()}, prompt {result.params['prompt']}"
    for kind in ("condition", *SECOND_MODELS):
        if kind in setup.components:
            what += f", {kind} {setup[kind].name}"
    if result.status == "finished":
        low, high = result.interval
        exam = with_pool(setup["exam"].name, setup.pool)
        level = setup.metric.confidence * 100
        summary = (
            f"Accuracy {result.accuracy:.3f} ({level:g}% CI {low:.3f} to {high:.3f}) on "
            f"{result.metrics['n_test']:,.0f} {exam} questions: {what}. Training overlap: "
            f"{result.tags['training_overlap']}."
        )
    else:
        summary = f"{result.status.capitalize()}: {what}. Reason: {result.reason}"
    lines = [summary, *(f"Warning: {warning}" for warning in result.warnings)]
    if setup.dataset == "demo":
        lines.append(DEMO_NOTE)
    return "\n\n".join(map(markdown_text, lines))[:LONGEST_VALUE]
