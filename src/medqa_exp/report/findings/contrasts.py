"""All of a board's paired tests: on its questions, or on one slice of them."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace

from medqa_exp.report.findings.comparisons import Contrast, contrast, models_family
from medqa_exp.report.findings.conditions import Versions, versions_of
from medqa_exp.report.findings.standings import Standing
from medqa_exp.report.study.axes import matched_rows
from medqa_exp.report.study.boards import CONDITION, Board
from medqa_exp.statistics.ranks import Family, Testing


@dataclass(frozen=True)
class Design:
    """Which tests are made. It is the same in every slice, and so are the baselines."""

    axes: Sequence[str]
    baselines: Mapping[str, Collection[str]]  # the run ids that `--baseline` names, by axis
    standing: Mapping[str, Standing]
    testing: Testing


@dataclass(frozen=True)
class Tested:
    among_models: Family
    along: dict[str, list[Contrast]]  # by axis, and along the model whatever was asked
    versions: list[Versions]
    contrasts: list[Contrast]  # those that were asked for
    without_baseline: int  # the set-ups that have no run of the named baseline


def tested(board: Board, design: Design) -> Tested:
    among_models, along, missing = models_family(board, design.testing), {}, 0
    for axis in dict.fromkeys(["model", *design.axes]):
        named = design.baselines.get(axis)
        made = [
            contrast(x, named, design.standing, among_models) for x in matched_rows(board, axis)
        ]
        along[axis], missing = [one for one in made if one], missing + made.count(None)
    versions = versions_of(board, design.testing) if CONDITION in design.axes else []
    contrasts = [one for axis in dict.fromkeys(design.axes) for one in along[axis]]
    contrasts += [one.contrast for one in versions]
    return Tested(among_models, along, versions, contrasts, missing)


def within(board: Board, design: Design, item_ids: Container[str], n_slices: int) -> list[Contrast]:
    """The board's contrasts on one of so many slices, which share the level of the tests."""
    rows, conditioned = ([x.on(item_ids) for x in some] for some in (board.rows, board.conditioned))
    part = replace(board, rows=rows, conditioned=[x for x in conditioned if x.answers[0].item_ids])
    testing = replace(design.testing, n_slices=n_slices)
    return tested(part, replace(design, testing=testing)).contrasts
