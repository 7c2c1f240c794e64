"""The table that closes a command, and its exit status."""

from collections import defaultdict
from collections.abc import Sequence
from os.path import relpath
from shlex import quote

from medqa_exp.base.ordering import grouped
from medqa_exp.cli.terminal import say, show_table, spelled
from medqa_exp.config.exams import DEMO_NOTE, terms_of_all
from medqa_exp.config.overrides import as_typed
from medqa_exp.sweep.grid import Grid
from medqa_exp.tracking.result import PREDICTIONS, Result, letter_shares

_BUILT_IN = ("medqa", "demo")
_EXAM_SETTINGS = ("dataset=", "dataset.label=", "dataset.test_file=")


def show_summary(grid: Grid) -> None:
    results, folder = grid.results, grid.folder
    levels = {result.setup.metric.confidence for result in results}
    level = f"{min(levels) * 100:g}% CI" if len(levels) == 1 else "CI"
    headers = ["#", "model", "protocol", "prompt", f"accuracy [{level}]", "majority", "predicted %"]
    by_exam = _labels_tell_apart(results)
    rows = [[str(n), *_row(x, grid.variants[n], by_exam)] for n, x in enumerate(results)]
    if by_exam:
        headers.insert(4, "exam")
    if any("condition" in result.setup.components for result in results):
        headers.insert(4, "condition")
        for row, result in zip(rows, results, strict=True):
            row.insert(4, result.setup["condition"].name)
    say()
    show_table([*headers, "overlap"], rows)
    say()
    notes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for number, result in enumerate(results):
        for note in dict.fromkeys(_notes(result, grid.id)):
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
    if sum(result.status == "finished" for result in results) > 1:
        from medqa_exp.cli.findings import show_findings

        show_findings(results, grid.id)
    _say_how_to_pair(grid)
    if any(result.logging_error for result in results):
        say(
            f"The results are on disk. To log them: {spelled('sync')} {quote(str(folder))}",
            "red",
        )
    if any(result.status == "killed" for result in results):
        say("To finish the rest, run the same command with resume=true.", "yellow")
    say(f"\nFiles:   {folder}\nReport:  {spelled('report')}\nMLflow:  {grid.runs_page}")
    judged = [result.metrics.get("n_judged", 0) for result in results]
    if any(judged):
        home = relpath(grid.folders[judged.index(max(judged))])
        say(f"Audit:   {spelled('review')} {quote(home)} --n 100 --out sample.csv")
    names = (x.setup.dataset for x in results)
    for terms in terms_of_all(name for name in names if name != "demo"):  # its note stands above
        say(terms, "dim")


def exit_status(results: Sequence[Result]) -> int:
    """0 if some cell finished, none failed, and all were logged."""
    statuses = {result.status for result in results}
    fine = statuses - {"skipped"} == {"finished"}
    return 0 if fine and not any(result.logging_error for result in results) else 1


def _labels_tell_apart(results: Sequence[Result]) -> bool:
    """Whether there are several exams, and no two share a label."""
    exams = {(x.setup["exam"].name, *x.setup["exam"].aliases) for x in results}
    return len({label for label, *_ in exams}) == len(exams) > 1


def _say_how_to_pair(grid: Grid) -> None:
    """Under `subset=saved`, files that answer different questions get a board each."""
    cells = zip(grid.results, grid.folders, strict=True)
    own = [(x, y) for x, y in cells if x.status == "finished" and x.config["subset"].get("saved")]
    for same in grouped(own, lambda pair: pair[0].setup["exam"].source):
        if len({result.setup["exam"].fingerprint for result, _ in same}) > 1:
            fewest, folder = min(same, key=lambda pair: pair[0].metrics["n_test"])
            say(
                "\nThese files answer different questions, so the report cannot pair them all. To "
                f"compare them on the {fewest.metrics['n_test']:,.0f} of {fewest.model}, leave out "
                f"subset=saved and add {as_typed('subset.ids', folder / PREDICTIONS)}",
                "yellow",
            )


def _row(result: Result, variant: Sequence[str], by_exam: bool) -> list[str]:
    setup = result.setup
    prompt = [result.params["prompt"]]
    prompt += [x for x in variant if not (by_exam and x.startswith(_EXAM_SETTINGS))]
    if setup.pool == "dev" and "subset.pool=dev" not in variant:
        prompt.append("(on dev)")
    if setup.is_control:
        prompt.append("(control)")
    names = [result.model, setup["protocol"].label(), " ".join(prompt)]
    if by_exam:
        names.append(setup["exam"].name)
    if result.status != "finished":
        return [*names, result.status, "", "", ""]
    shares = [f"{k}{x * 100:.0f}" for k, x in letter_shares(result.metrics, "predicted").items()]
    low, high = result.interval
    accuracy = f"{result.accuracy:.3f} [{low:.3f}, {high:.3f}]"
    majority = f"{result.metrics['baseline_majority']:.3f}"
    return [*names, accuracy, majority, " ".join(shares), result.tags["training_overlap"]]


def _notes(result: Result, sweep: str) -> list[tuple[str, str]]:
    notes = [(f"warning: {warning}", "yellow") for warning in result.warnings]
    codes = {warning.code for warning in result.warnings}
    if others := result.metrics.get("n_not_applicable"):
        name = result.setup["condition"].name
        notes.append((f"{name} does not apply to {others:,.0f} of the questions.", ""))
    if result.reason:
        colour = "yellow" if result.status == "skipped" else "red"
        notes.append((f"{result.status}: {result.reason}", colour))
    if result.logging_error:
        notes.append((f"not logged: {result.logging_error}", "red"))
    if result.tags["sweep"] != sweep:
        notes.append((f"resumed: taken from sweep {result.tags['sweep']}", ""))
    elif "scores_from" in result.tags:
        notes.append(("resumed: earlier scores, in a new run because its record differs", ""))
    for role, pool in {"test": result.setup.pool, "train": "train"}.items():
        own = f"dataset.{pool}_file" in result.params or result.setup.dataset not in _BUILT_IN
        if own and (layout := result.tags.get(f"{role}_layout")):
            notes.append((f"read {result.tags[f'{role}_source']} as {layout}", ""))
    if layout := result.tags.get("saved_layout"):
        notes.append((f"read {result.params['model.id']} as {layout}", ""))
    if "n_saved_verdicts" in result.metrics and "changed_verdicts" not in codes:
        notes.append(("Our reading changes none of the file's own verdicts.", ""))
    if result.setup.dataset == "demo":
        notes.append((DEMO_NOTE, ""))
    return notes
