"""The table that closes a command, and its exit status."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from medqa_exp.cli.terminal import say, show_table, spelled
from medqa_exp.config.reference import DATASET, DEMO_NOTE, terms_of_all
from medqa_exp.tracking.naming import label_of, pool_of
from medqa_exp.tracking.result import Result, letter_shares

_BUILT_IN = ("medqa", "demo")
_EXAM_SETTING = re.compile(r"(?<!\S)dataset(\.label|\.test_file)?=('[^']*'|\S)+ ?")


def show_summary(results: Sequence[Result], folder: Path, *, sweep: str, runs_page: str) -> None:
    levels = {result.params["metric.confidence"] for result in results}
    level = f"{float(*levels) * 100:g}% CI" if len(levels) == 1 else "CI"
    headers = ["#", "model", "protocol", "prompt", f"accuracy [{level}]", "majority", "predicted %"]
    by_exam = _labels_tell_apart(results)
    rows = [[str(number), *_row(result, by_exam)] for number, result in enumerate(results)]
    headers[4:4] = ["exam"] * by_exam
    say()
    show_table([*headers, "overlap"], rows)
    say()
    notes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for number, result in enumerate(results):
        for note in dict.fromkeys(_notes(result, sweep)):
            notes[note].append(str(number))
    for (text, style), numbers in notes.items():
        say(
            f"{'all' if len(numbers) == len(results) > 1 else '#' + ', '.join(numbers)}: {text}",
            style,
        )
    for number, result in [(n, x) for n, x in enumerate(results) if x.replies][:1]:
        line = result.replies[0]
        text = " ".join(line["reply"].split())
        text = text if len(text) <= 240 else f"{text[:100]} [...] {text[-130:]}"
        reading = line["prediction"] or "no answer"
        say(f'#{number}: its first reply, to {line["item_id"]}, reads as {reading}: "{text}"')
    _show_exams(results)
    if any(result.logging_error for result in results):
        say(
            f"The results are on disk. To log them: {spelled('sync')} {quote(str(folder))}",
            "red",
        )
    if any(result.status == "killed" for result in results):
        say("To finish the rest, run the same command with resume=true.", "yellow")
    say(f"\nFiles:   {folder}\nReport:  {spelled('report')}\nMLflow:  {runs_page}")
    names = (x.params["dataset"] for x in results)  # the demo's own note stands above
    for terms in terms_of_all(DATASET if name == "demo" else name for name in names):
        say(terms, "dim")


def exit_status(results: Sequence[Result]) -> int:
    """0 if some cell finished, none failed, and all were logged."""
    statuses = {result.status for result in results}
    fine = statuses - {"skipped"} == {"finished"}
    return 0 if fine and not any(result.logging_error for result in results) else 1


def _labels_tell_apart(results: Sequence[Result]) -> bool:
    """Whether there are several exams, and no two share a label."""
    keys = ("dataset", "dataset.test_file")
    exams = {(label_of(x.params), *map(x.params.get, keys)) for x in results}
    return len({label for label, *_ in exams}) == len(exams) > 1


def _show_exams(results: Sequence[Result]) -> None:
    """The report's table of models by exams, if the command ran several."""
    done = [x for x in results if x.status == "finished" and pool_of(x.tags) == "test"]
    if len({(label_of(x.params), x.tags["test_source"]) for x in done}) < 2:
        return
    from medqa_exp.report.findings.exams import exam_table_of
    from medqa_exp.report.render.tables import several_exams

    for table in several_exams(exam_table_of(done)):
        say(f"\n{table.title}", "bold")
        show_table(table.headers, [line.cells for line in table.lines])
        say("\n".join(table.notes), "dim")


def _row(result: Result, by_exam: bool) -> list[str]:
    variant = result.tags.get("variant", "")
    variant = _EXAM_SETTING.sub("", variant).strip() if by_exam else variant
    prompt = " ".join(filter(None, [result.params["prompt"], variant]))
    if pool_of(result.tags) == "dev" and "subset.pool=" not in prompt:
        prompt += " (on dev)"
    if result.tags.get("control") == "true":
        prompt += " (control)"
    names = [result.model, result.tags["protocol_label"], prompt]
    names += [label_of(result.params)] * by_exam
    if result.status != "finished":
        return [*names, result.status, "", "", ""]
    shares = [f"{k}{x * 100:.0f}" for k, x in letter_shares(result.metrics, "predicted").items()]
    low, high = result.interval
    accuracy = f"{result.accuracy:.3f} [{low:.3f}, {high:.3f}]"
    majority = f"{result.metrics['baseline_majority']:.3f}"
    return [*names, accuracy, majority, " ".join(shares), result.tags["training_overlap"]]


def _notes(result: Result, sweep: str) -> list[tuple[str, str]]:
    notes = [(f"warning: {warning}", "yellow") for warning in result.warnings]
    if result.reason:
        colour = "yellow" if result.status == "skipped" else "red"
        notes.append((f"{result.status}: {result.reason}", colour))
    if result.logging_error:
        notes.append((f"not logged: {result.logging_error}", "red"))
    if result.tags["sweep"] != sweep:
        notes.append((f"resumed: taken from sweep {result.tags['sweep']}", ""))
    elif "scores_from" in result.tags:
        notes.append(("resumed: earlier scores, in a new run because its record differs", ""))
    for role, pool in {"test": pool_of(result.tags), "train": "train"}.items():
        own = f"dataset.{pool}_file" in result.params or result.params["dataset"] not in _BUILT_IN
        if own and (layout := result.tags.get(f"{role}_layout")):
            notes.append((f"read {result.tags[f'{role}_source']} as {layout}", ""))
    if result.params["dataset"] == "demo":
        notes.append((DEMO_NOTE, ""))
    return notes
