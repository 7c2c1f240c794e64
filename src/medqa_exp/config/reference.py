"""The fixed facts of the reference benchmark. Editing a config file does not move them."""

from collections.abc import Iterable

SHA256 = {
    "test": "c3b905ccfa66152dc25afbcb2c10e86c0bdb208824f0658fcdb2c040f60a2beb",
    "dev": "774bbd90103af43badbe8d5294e336443573fc37b918763920b8fc3b3df581d9",
    "train": "3a65baf760f17c395058d6699315a7ce8aa767c50cb193fea87ceb94dd790324",
}
# Of that dev file's questions, which the hub has in another layout.
DEV_FINGERPRINT = "37aa42b367f74563324d57a9c3c0e6d9e0a4c572a3735b8b24f3ce1e2033efa8"
DATASET = "medqa"
SEED = 20261006
N_TEST = 100
N_TRAIN = 500
RESAMPLES = 1000
CONFIDENCE = 0.95
HEAD = {"C": 1.0, "standardize": True}
PROTOCOLS = {"zero_shot": {}, "probe": HEAD}

DEMO_NOTE = "The demo questions are model-written and model-labelled, and not for clinical use."
_ADVICE = (
    " Evaluating locally is fine; get legal confirmation before publishing results on a hub. "
    "medqa_exp uploads nothing by itself."
)
_TERMS = {
    DATASET: "MedQA's mirror says CC-BY-4.0, but the terms of the USMLE practice material behind "
    "it are not stated." + _ADVICE,
    "medmcqa": "MedMCQA's card says Apache-2.0 and its repository MIT, but the terms of the AIIMS "
    "and NEET PG exams behind it are not stated." + _ADVICE,
    "mmlu_medical": "MMLU is under the MIT licence, but the terms of the practice exams and books "
    "behind it are not stated." + _ADVICE,
    "pubmedqa": "PubMedQA is under the MIT licence, but its abstracts come from PubMed, and their "
    "publishers may hold the copyright." + _ADVICE,
    "demo": DEMO_NOTE,
}
_OTHER_NOTE = (
    "Check the terms of these questions, and get legal confirmation before publishing them or "
    "results on a hub. medqa_exp uploads nothing by itself."
)


def terms_of(dataset: str) -> str:
    """What a report on this dataset must say."""
    return _TERMS.get(dataset, _OTHER_NOTE)


def terms_of_all(datasets: Iterable[str]) -> list[str]:
    """With the advice that they share given once."""
    notes = sorted(dict.fromkeys(map(terms_of, datasets)), key=lambda x: x.endswith(_ADVICE))
    return [note.removesuffix(_ADVICE) for note in notes[:-1]] + notes[-1:]
