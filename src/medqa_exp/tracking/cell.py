"""A cell's place in its command, and its result before it has run."""

from dataclasses import dataclass
from pathlib import Path

from medqa_exp.config.schema import Settings
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import Backend
from medqa_exp.tracking.legal import legal_texts
from medqa_exp.tracking.naming import exam_name, run_names
from medqa_exp.tracking.provenance import parameters, protocol_label
from medqa_exp.tracking.result import Result


@dataclass(frozen=True)
class Cell:
    """Where a cell runs and records. Without a folder and a store, it leaves nothing."""

    root: Path  # the folder where the command was typed
    sweep: str
    number: int = 0
    variant: str = ""  # the swept settings that its model, protocol and prompt do not show
    folder: Path | None = None
    store_uri: str | None = None
    exam: Exam | None = None  # sent along to a worker that cannot read the files
    backend: Backend | None = None  # a model in memory, which no setting can name
    name: str = ""  # of its run, where that depends on the command's other cells


def blank_result(settings: Settings, cell: Cell) -> Result:
    """The result of a cell that has not run."""
    params = legal_texts(parameters(settings))
    tags = {"sweep": cell.sweep, "cell": f"{cell.sweep}/{cell.number}", "variant": cell.variant}
    tags |= {"protocol_label": protocol_label(settings.protocol), "exam": exam_name(settings)}
    tags |= {"pool": settings.subset.pool, "resume": "true" * settings.resume}
    return Result(
        status="killed",
        reason="the command ended before this cell did",
        model=params["model"],
        protocol=settings.protocol.name,
        name=cell.name or run_names([settings], [cell.variant])[0],
        params=params,
        tags=legal_texts(tags),
        config=settings.as_config(),
    )
