"""What the authors of the field's exams published: which questions, how many, in which files."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePath

from medqa_exp.config.schema import EACH_SUBJECT
from medqa_exp.data.layout.fields import plain
from medqa_exp.data.questions import TEST, Pool, Question


@dataclass(frozen=True)
class Published:
    """The facts behind one value of `dataset.published`."""

    variable: str = ""  # the environment variable that names a local folder
    sizes: dict[str, int] = field(default_factory=dict)  # by pool
    other_names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of a hub file
    subjects: tuple[str, ...] = ()
    test_ids: str = ""  # the name of a file of ids, beside this module

    def local_names(self, file: str) -> list[str]:
        """A hub file may lie in a local folder under its own name, or under its authors'."""
        return [file, *self.other_names.get(file, ())]

    def expand(self, file: str) -> list[str]:
        """A name with the placeholder for a subject stands for one file a subject."""
        return list(dict.fromkeys(file.replace(EACH_SUBJECT, x) for x in self.subjects)) or [file]

    def subject_in(self, source: str) -> str | None:
        """Find the subject that a file or its folder is named after."""
        parts = map(plain, reversed(PurePath(source).parts[-2:]))
        return next((x for part in parts for x in self.subjects if plain(x) in part), None)

    def select(self, questions: Sequence[Question], pool: Pool) -> list[Question]:
        """Pick the exam's questions out of a file that holds more, in one order for any file."""
        names = {plain(name): name for name in self.subjects}
        own = [replace(x, subject=names.get(plain(x.subject or ""))) for x in questions if names]
        if own := [one for one in own if one.subject]:
            return sorted(own, key=lambda one: one.subject or "")
        ids = _ids_in(self.test_ids) if self.test_ids else {}
        if pool != TEST:
            return [one for one in questions if one.source_id not in ids]
        by_id = {one.source_id: one for one in questions}
        holds_all = bool(ids) and by_id.keys() >= ids.keys()
        return [by_id[one] for one in ids] if holds_all else list(questions)


def published(name: str | None) -> Published:
    """Look up an exam. Without a name, nothing is known of it."""
    return _EXAMS[name] if name else Published()


@cache
def _ids_in(name: str) -> dict[str, None]:
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return dict.fromkeys(word for line in lines if line[:1] != "#" for word in line.split())


_EXAMS = {
    "medmcqa": Published(
        variable="MEDMCQA_DATA_DIR",
        sizes={"test": 4183, "train": 182_822},
        other_names={
            f"data/{split}-00000-of-00001.parquet": (f"{split}-00000-of-00001.parquet", theirs)
            for split, theirs in {"validation": "dev.json", "train": "train.json"}.items()
        },
    ),
    "mmlu_medical": Published(
        variable="MMLU_DATA_DIR",
        sizes={"test": 1089, "train": 30},
        other_names={
            f"{EACH_SUBJECT}/{split}-00000-of-00001.parquet": (
                f"{theirs}/{EACH_SUBJECT}_{theirs}.csv",
                f"{EACH_SUBJECT}_{theirs}.csv",
            )
            for split, theirs in {"test": "test", "validation": "val", "dev": "dev"}.items()
        },
        subjects=(
            *("anatomy", "clinical_knowledge", "college_biology", "college_medicine"),
            *("medical_genetics", "professional_medicine"),
        ),
    ),
    "pubmedqa": Published(
        variable="PUBMEDQA_DATA_DIR",
        sizes={"test": 500, "train": 500},
        other_names={
            "pqa_labeled/train-00000-of-00001.parquet": (
                "ori_pqal.json",
                "test_set.json",
                "train-00000-of-00001.parquet",
            )
        },
        test_ids="pubmedqa_test_ids.txt",
    ),
}
