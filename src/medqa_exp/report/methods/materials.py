"""The draft's paragraphs on the questions and on the models."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePath
from urllib.parse import urlsplit

from medqa_exp.base.ordering import grouped
from medqa_exp.config import reference
from medqa_exp.config.exams import DEMO_NOTE
from medqa_exp.config.schema import MODELS, for_role
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.methods.blocks import Block, ForAuthors, Paragraph, Ran, counted, listed
from medqa_exp.setup import Component
from medqa_exp.setup.facts import fact_name
from medqa_exp.tracking.store import StoredRun

_OVERLAP = {
    "declared": "Training on these data is declared",
    "not_declared": "Its card declares no training on these data, which does not rule that out",
    "unknown": "Whether it was trained on these data is unknown",
}
_MOST_SUBJECTS = 8
_PUBLIC_HOST = re.compile(r"[\w.-]+\.(?!(local|localhost|internal|lan|corp|home|arpa)$)[a-z]+")
_OF_THE_ACCOUNT = ("user", "metadata", "safety_identifier")


def data(report: Report) -> Iterator[Block]:
    for one in report.boards:
        yield Paragraph(" ".join(_exam(one)), one.board.title)
    yield ForAuthors(
        "why these data were chosen, with their citation, language and terms; the dates of their "
        "oldest and newest text; and any check of their quality (5a to 5d)."
    )


def _exam(report: BoardReport) -> Iterator[str]:
    board = report.board
    row = (board.rows or board.conditioned)[0]
    run, dataset, exam = row.runs[0], row.answers[0].dataset, row.setup["exam"]
    how = f"the first {board.n_test:,} in an order drawn with the seed {exam.value('subset.seed')}"
    if exam.value("subset.saved") or exam.value("subset.ids"):
        how = f"the {board.n_test:,} that a file lists, which are no random sample"
    elif exam.value("subset.n_test") != board.n_test:
        how = f"all {board.n_test:,}"
    where = f", among those with {_pairs(dataset['where'])}" if dataset.get("where") else ""
    yield f"Of the {board.pool} questions in {_source(exam.source)}{where}, we used {how}."
    is_medqa = board.dataset == reference.DATASET and board.pool == "test"
    if is_medqa and "test file" not in run.setup.off_reference:
        sha256 = reference.SHA256["test"]
        yield f"That is MedQA's published test file (Jin et al. 2021; SHA-256 {sha256[:12]})."
    yield f"The fingerprint of their texts and keys is {board.items_fingerprint[:12]}."
    if board.dataset == "demo":
        yield DEMO_NOTE
    if board.rows:
        shares = listed(f"{x} in {share:.1%}" for x, share in board.answer_shares.items())
        yield f"The key is {shares}."
    subjects = [x for x in report.slices if x.field == "subject"]
    if 1 < len(subjects) <= _MOST_SUBJECTS:
        yield f"By subject, there are {listed(f'{x.n:,} of {x.value}' for x in subjects)}."
    if images := row.answers[0].needing_images:
        said = counted(len(images), "question refers", "questions refer")
        yield f"By a rule on their wording, {said} to an image. They were kept, without it."
    trained = [x for y in board.all_rows for x in y.runs if _has_train(x)]
    if trained:
        sources = listed(_source(x.tags["train_source"]) for x in trained)
        seeds = listed(sorted(x.setup["protocol"].value("subset.train_seed") for x in trained))
        yield (
            f"Examples and training questions came from {sources}, in an order drawn with the "
            f"seed {seeds}, and without those whose text equals a test question's."
        )


def _has_train(run: StoredRun) -> bool:
    return bool(run.metrics.get("n_train")) and not run.setup["model"].is_made_elsewhere


def _source(source: str) -> str:
    """A path would say more of the author's machine than of the data."""
    return f"the file {PurePath(source).name}" if PurePath(source).is_absolute() else source


def _pairs(values: dict) -> str:
    return listed(f"{key} = {value}" for key, value in values.items())


def models(runs: Sequence[Ran]) -> Iterator[Block]:
    if saved := [one.run.setup["model"] for one in runs if one.is_saved]:
        files = (
            f"{x.name} ({PurePath(x.source).name}, {x.value('model_revision')[:12]})" for x in saved
        )
        yield Paragraph(
            "These models' answers were made elsewhere, and read from files, whose names and "
            f"SHA-256 hashes follow in brackets: {listed(files)}."
        )
    for role in MODELS:
        having = [x for x in runs if role in x.run.setup.components]
        having = [x for x in having if not x.run.setup[role].is_made_elsewhere]
        for same in grouped(having, lambda x, role=role: x.run.setup[role].which):  # type: ignore[misc]
            name = same[0].row.levels[role].label
            lead = name if role == "model" else f"{name}, the {role}"
            yield Paragraph(" ".join(_model(role, [one.run for one in same])), lead)
    yield ForAuthors(
        "each model's last date of training, and how any model of your own was built (6a, 6b)."
    )
    if any(one.is_saved for one in runs):
        yield ForAuthors("for saved answers: who made them, when, and with which version (6a, 7c).")


def _model(role: str, runs: Sequence[StoredRun]) -> Iterator[str]:
    model = runs[0].setup[role]
    yield _served(model, role) if model.value(f"{role}.base_url") else _local(model, role)
    if names := [run.tags[x] for run in runs if (x := for_role("served_as", role)) in run.tags]:
        yield f"The server named it {listed(names)}."
    times = (int(run.tags.get("scored_ms", run.started_ms)) for run in runs)
    days = sorted({datetime.fromtimestamp(ms / 1000, UTC).date() for ms in times})
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    is_cached = any(
        x.metrics.get(for_role("n_cached", role)) or "scores_from" in x.tags for x in runs
    )
    yield f"It ran {when} (UTC)."
    if is_cached:
        yield "Some or all of its answers were reused, and may be older."
    if role == "model":
        for same in grouped(runs, lambda run: run.tags["training_overlap"]):
            exams = f" ({listed(x.setup['exam'].name for x in same)})" if same != runs else ""
            yield f"{_OVERLAP[same[0].tags['training_overlap']]}{exams}."


def _served(model: Component, role: str) -> str:
    """A paper has no use for a private address, an account's name or a secret's variable."""
    said = f"It was asked as {model.value(f'{role}.id')} through an OpenAI-compatible server"
    if _PUBLIC_HOST.fullmatch(host := urlsplit(model.value(f"{role}.base_url")).hostname or ""):
        said += f" at {host}"
    if revision := model.value(f"{role}.revision"):
        said += f", whose weights we call {revision}"
    if isinstance(extra := model.value(f"{role}.extra_body"), dict):
        extra = {k: x for k, x in extra.items() if k not in _OF_THE_ACCOUNT and "${" not in str(x)}
    if extra:
        said += f", with the further fields {_pairs(extra) if isinstance(extra, dict) else extra}"
    return f"{said}."


def _local(model: Component, role: str) -> str:
    facts = {
        x: model.value(fact_name(role, x)) for x in ("revision", "dtype", "quantization", "window")
    }
    if target := model.value(f"{role}._target_"):
        return f"It ran through our own back end {target}, at the revision {facts['revision']}."
    is_a_folder = PurePath(model.source).is_absolute()
    what = "local weights with the hash" if is_a_folder else f"{model.source} at the commit"
    said = f"We ran {what} {str(facts['revision'])[:12]} with transformers, in {facts['dtype']}"
    if facts["quantization"]:
        said += f", quantised ({facts['quantization']})"
    return f"{said}, with a window of {facts['window']} tokens."
