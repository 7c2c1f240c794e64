"""The draft's paragraphs on the tests that this report made, and on compute and software."""

from collections.abc import Iterator, Sequence

from medqa_exp.base.ordering import grouped
from medqa_exp.config.schema import MODELS, for_role
from medqa_exp.metrics.cost import KINDS, tokens
from medqa_exp.report.build import Report
from medqa_exp.report.methods.blocks import Block, ForAuthors, Paragraph, Ran, counted, listed
from medqa_exp.report.study.boards import CONDITION
from medqa_exp.statistics.ranks import ALPHA

_SOURCES = {
    "probability": "the chosen option's probability among the options",
    "vote share": "the answer's share of the votes",
    "stated": "the number that the model stated",
    "saved": "the value in the saved file",
}


def statistics(report: Report, runs: Sequence[Ran]) -> Iterator[Block]:
    intervals = listed(
        f"a {x.confidence * 100:g}% percentile bootstrap over the questions ({x.resamples:,} "
        f"resamples, seed {x.seed})"
        for x in (one.run.setup.metric for one in runs)
    )
    said = f"The outcome was accuracy against the exam's key. Its interval is {intervals}."
    if any(one.run.metrics["accuracy"] in (0, 1) for one in runs):
        said += " At an accuracy of 0 or 1, it is Wilson's."
    yield Paragraph(said)
    for sentences in (_comparisons(report), _slices(report), _confidence(report), _choice(report)):
        if text := " ".join(sentences):
            yield Paragraph(text)
    yield ForAuthors(
        "which comparisons were planned, any runs that are not reported, and what accuracy on an "
        "exam says of the intended use (7b, 7e)."
    )


def _comparisons(report: Report) -> Iterator[str]:
    contrasts = [contrast for one in report.boards for contrast in one.contrasts]
    if not contrasts:
        return
    yield (
        "Comparisons were paired on the questions, by the two-sided exact McNemar test at the "
        f"level {ALPHA}. Differences have Bonett and Price's 95% intervals, which are not adjusted."
    )
    if any(contrast.baseline_is_leader for contrast in contrasts):
        yield (
            "Models were compared with the best one. As that was picked on the same questions, "
            "Holm's correction covered every pair of models with one protocol and prompt."
        )
    if fixed := [x for x in contrasts if not x.baseline_is_leader]:
        axes = listed(f"{x.axis} (against {x.baseline})" for x in fixed)
        yield f"Along {axes}, Holm's correction covered each table's rows."
    if any(x.axis not in ("model", CONDITION) and x.comparisons[1:] for x in contrasts):
        yield "Each axis as a whole had Cochran's Q, with Greenhouse and Geisser's correction."
    if any(one.falls for one in report.boards):
        yield "Two models' changes under a condition were compared question by question."
    if any(row.entry.seeds for one in report.boards for row in one.board.rows):
        yield (
            "Runs that differ only in a seed were averaged, and tested by Durkalski's form of "
            "McNemar's test, with the variance between seeds added."
        )
    if margin := report.options.margin:
        yield (
            f"Equivalence within {margin:g} was tested by two one-sided score tests (Tango 1998) "
            "with a continuity correction, and Holm's over each table's rows."
        )


def _slices(report: Report) -> Iterator[str]:
    if fields := [x for one in report.boards for x in one.own_fields if x in one.fields]:
        yield f"Accuracy by {listed(fields)} has Wilson's 95% intervals."
        if any(one.contrasts for one in report.boards):
            yield (
                "The comparisons were repeated within each slice, and their adjusted p-values were "
                "multiplied by the number of slices."
            )


def _confidence(report: Report) -> Iterator[str]:
    if sources := [x.source for one in report.boards for x in one.confidences if x.source]:
        yield (
            f"An answer's confidence was {listed(_SOURCES[x] for x in sources)}. Over the answers "
            "that have one, we report its AUROC with DeLong's interval, the area under the "
            "risk-coverage curve, and the calibration error in ten bins of equal mass. Equal "
            "confidences were treated alike throughout."
        )


def _choice(report: Report) -> Iterator[str]:
    if report.choices:
        yield "Of each training, we tested the checkpoint that was best on the dev questions."


def software(runs: Sequence[Ran]) -> Iterator[Block]:
    said = []
    live = [one.run for one in runs if not one.is_saved]
    tags = [for_role("device", role) for role in MODELS]
    if devices := [run.tags[tag] for run in live for tag in tags if tag in run.tags]:
        said.append(f"Local models ran on the device {listed(devices)}.")
    if seconds := round(sum(run.metrics.get("seconds_model", 0) for run in live)):
        said.append(f"The models under test worked for {seconds:,} s, apart from cached answers.")
    counts = [[tokens(one.run.metrics, kind) for kind in KINDS] for one in runs]
    if known := [pair for pair in counts if None not in pair]:
        read, written = (sum(pair[n] or 0 for pair in known) for n in (0, 1))
        said.append(
            f"The {counted(len(known), 'run')} with counts read {read:,.0f} tokens and wrote "
            f"{written:,.0f}."
        )
    priced = [one.run.setup["model"] for one in runs if "cost" in one.run.metrics]
    for same in grouped(
        priced, lambda x: (x.value("model.price_prompt"), x.value("model.price_generated"))
    ):
        read, written = (same[0].value(f"model.price_{kind}") for kind in KINDS)
        said.append(
            f"The cost of {listed(x.name for x in same)} is at {read:g} for a million prompt "
            f"tokens, and {written:g} for a million generated ones."
        )
    names = ["medqa-exp", "python", "numpy", *(["torch", "transformers"] if devices else [])]
    names += ["scikit-learn"] if any("probe_dimension" in x.metrics for x in live) else []
    versions = (f"{x} {listed(one.run.tags[f'version.{x}'] for one in runs)}" for x in names)
    yield Paragraph(" ".join([*said, f"The runs were made with {listed(versions)}."]))
    hardware = "the hardware; " if devices else ""
    money = "the prices' currency and date; " if priced else ""
    yield ForAuthors(
        f"{hardware}{money}ethical approval or why none was needed; funding and conflicts of "
        "interest; and where the data and the code can be had (12 to 14)."
    )
