"""How many requests a grid with conditions will make, before it makes any."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.base.process import silenced
from medqa_exp.conditions.applying import refuse_unless_it_suits, shown_under
from medqa_exp.config.schema import Settings
from medqa_exp.data.subset import Exam
from medqa_exp.prompts import Prompt
from medqa_exp.protocols.generate import ChainOfThought
from medqa_exp.sweep.exams import exam_loader


def forecast(cells: Sequence[Settings], root: Path) -> Iterator[str]:
    """A line for each model that is asked anything."""
    live = [cell for cell in cells if not cell.model.is_made_elsewhere]
    live.sort(key=lambda cell: "judge" not in cell.second_models)  # without, it may be skipped
    if all(cell.condition.is_plain for cell in live):
        return
    exam_of = exam_loader(root)
    for same in grouped(live, lambda cell: cell.model.name):
        counts, plain = Counter[str](), {_plain(x) for x in same if x.condition.is_plain}
        for cell, *_ in grouped(same, lambda x: (_plain(x), digest(x.condition.as_config()))):
            with suppress(MedqaError), silenced("medqa_exp"):  # the cell itself will say why not
                refuse_unless_it_suits(cell)
                if exam := exam_of(cell):
                    count = _requests(cell, exam, root, has_plain=_plain(cell) in plain)
                    counts[cell.condition.name] += count
        if counts:
            each = ", ".join(f"{name} {count:,}" for name, count in counts.items())
            yield (
                f"This makes {counts.total():,} requests to {same[0].model.name}, less any that "
                f"the cache holds: {each}.{_beyond_counting(same)}"
            )


def _beyond_counting(cells: Sequence[Settings]) -> str:
    """The requests whose number depends on the replies."""
    said, protocols = "", [cell.protocol.build() for cell in cells]
    if any(isinstance(x, ChainOfThought) and x.shots for x in protocols):
        said += " Its reasoning for the examples comes on top."
    if any("judge" in cell.second_models for cell in cells):
        said += " The judge gets two or three for each reply that it reads."
    return said


def _plain(cell: Settings) -> str:
    """Another judge reads the same replies."""
    return digest({k: x for k, x in cell.as_config().items() if k not in ("condition", "judge")})


def _requests(cell: Settings, exam: Exam, root: Path, *, has_plain: bool) -> int:
    protocol, prompt = cell.protocol.build(), Prompt.of(cell.prompt)
    shown = shown_under(cell.condition, exam, root)
    count = len(shown.questions)
    if hasattr(protocol, "inputs"):
        count = sum(len(protocol.inputs(prompt, one.item, exam.train)) for one in shown.questions)
    return 2 * count if shown.has_second_turn and not has_plain else count
