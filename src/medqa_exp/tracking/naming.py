"""What MLflow's UI shows of a run before it is opened: its name and its description."""

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from pathlib import PurePath

from medqa_exp.base.errors import redact
from medqa_exp.base.escaping import markdown_text
from medqa_exp.config.reference import DEMO_NOTE
from medqa_exp.config.schema import DatasetSettings, Settings
from medqa_exp.tracking.legal import LONGEST_NAME, LONGEST_VALUE
from medqa_exp.tracking.provenance import protocol_label
from medqa_exp.tracking.result import Result

_WORD = re.compile(r"[^-_/( ]*[-_/( ]|.+")
# In a variant: the settings that the exam's name shows, and the group of any other.
_SAID_ELSEWHERE = re.compile(
    r"(?<!\S)((dataset(\.label)?|subset(\.n_test|\.pool)?)=('[^']*'|\S)+ ?|\+*(\w+\.)+(?=\w+=))"
)


def exam_name(settings: Settings) -> str:
    """Such as `medqa`, `demo dev (8)`, `files: exam.csv` or a label."""
    dataset, subset = settings.dataset, settings.subset
    own = None if dataset.label else dataset.own_file(subset.pool)
    file = f": {PurePath(own).name}" if own else ""
    size = f" ({subset.n_test})" if subset.n_test else ""
    return with_pool(dataset.label or dataset.name, subset.pool) + file + size


def label_of(params: Mapping[str, str]) -> str:
    """What tables call a run's exam. Earlier releases logged no label."""
    own = params.get(f"dataset.{params.get('subset.pool', 'test')}_file")
    usual = DatasetSettings(params["dataset"], test_file=own).label_of("test")
    return params.get("dataset.label", usual)


def with_pool(dataset: str, pool: str) -> str:
    return dataset if pool == "test" else f"{dataset} {pool}"


def pool_of(tags: Mapping[str, str]) -> str:
    """The first release had the test pool alone, and no tag for it."""
    return tags.get("pool", "test")


def run_names(cells: Sequence[Settings], variants: Sequence[str]) -> list[str]:
    """For a command's cells. The UI shows some 20 characters, so what differs comes first."""
    models = [cell.model.name for cell in cells]
    ends = [cell.model.label or PurePath(cell.model.name).name for cell in cells]
    protocols = [protocol_label(cell.protocol) for cell in cells]
    columns = [
        _telling(ends if len(set(ends)) == len(set(models)) else models),
        _telling(protocols),
        [str(cell.prompt.name) for cell in cells],
        [exam_name(cell).removeprefix("files: ") for cell in cells],
        [_SAID_ELSEWHERE.sub("", variant).strip() for variant in variants],
    ]
    columns.sort(key=lambda x: (0, max(map(len, x))) if len(set(x)) > 1 else (1, 0))
    names = [
        " | ".join(dict.fromkeys(filter(None, parts)))
        for parts in zip(*columns, protocols, models, strict=True)
    ]
    return [redact(name).replace("\0", "")[:LONGEST_NAME] for name in names]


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


def description(result: Result) -> str:
    """Markdown: a line that sums the run up, then its warnings."""
    what = f"{result.model}, {result.tags['protocol_label']}, prompt {result.params['prompt']}"
    if result.status == "finished":
        low, high = result.interval
        exam = with_pool(label_of(result.params), pool_of(result.tags))
        level = float(result.params["metric.confidence"]) * 100
        summary = (
            f"Accuracy {result.accuracy:.3f} ({level:g}% CI {low:.3f} to {high:.3f}) on "
            f"{result.metrics['n_test']:,.0f} {exam} questions: {what}."
        )
    else:
        summary = f"{result.status.capitalize()}: {what}. Reason: {result.reason}"
    lines = [summary, *(f"Warning: {warning}" for warning in result.warnings)]
    lines += [DEMO_NOTE] * (result.params["dataset"] == "demo")
    return "\n\n".join(map(markdown_text, lines))[:LONGEST_VALUE]
