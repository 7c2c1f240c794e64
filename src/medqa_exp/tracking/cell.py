"""A cell's place in its command, and its result before it has run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from medqa_exp.config.schema import Settings
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import Backend
from medqa_exp.setup.planned import planned_setup
from medqa_exp.tracking.legal import legal_texts
from medqa_exp.tracking.naming import exam_name, run_names
from medqa_exp.tracking.provenance import parameters
from medqa_exp.tracking.result import Result


@dataclass(frozen=True)
class Cell:
    """Where a cell runs and records. Without a folder and a store, it leaves nothing."""

    root: Path  # the folder where the command was typed
    sweep: str
    number: int = 0
    variant: Sequence[str] = ()  # the swept overrides that its components' labels do not show
    folder: Path | None = None
    store_uri: str | None = None
    exam: Exam | None = None  # sent along to a worker that cannot read the files
    backend: Backend | None = None  # a model in memory, which no setting can name
    name: str = ""  # of its run, where that depends on the command's other cells


def blank_result(settings: Settings, cell: Cell) -> Result:
    """The result of a cell that has not run."""
    setup = planned_setup(settings)
    params = legal_texts(parameters(setup, settings))
    tags = {
        "sweep": cell.sweep,
        "cell": f"{cell.sweep}/{cell.number}",
        "variant": " ".join(cell.variant),
        "protocol_label": setup["protocol"].label(),
        "exam": exam_name(settings),
        "pool": setup.pool,
        "resume": settings.resume or None,
    }
    return Result(
        status="killed",
        reason="the command ended before this cell did",
        model=params["model"],
        protocol=settings.protocol.name,
        name=cell.name or run_names([settings], [cell.variant])[0],
        setup=setup,
        params=params,
        tags=legal_texts(tags),
        config=settings.as_config(),
    )
