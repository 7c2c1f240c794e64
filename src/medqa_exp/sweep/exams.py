"""The questions of a sweep's cells, for the parent process."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import Settings
from medqa_exp.data.subset import Exam, load_exam


def exam_loader(root: Path) -> Callable[[Settings], Exam | None]:
    """Reads an exam once for all the cells that share it. It gives None if that fails."""
    exams: dict[str, Exam | None] = {}

    def exam_of(settings: Settings) -> Exam | None:
        n_train = settings.protocol.build().n_train
        key = digest(asdict(settings.dataset), asdict(settings.subset), n_train)
        if key not in exams:
            exams[key] = None
            with suppress(MedqaError):  # the cell tries for itself, and fails with the reason
                exams[key] = load_exam(settings.dataset, settings.subset, root, n_train)
        return exams[key]

    return exam_of
