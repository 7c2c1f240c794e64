"""From equal models to the printed word: how often a report finds a difference that is not there.

MEDQA_STUDIES=2000 with pytest's -s prints the rates more exactly.
"""

import os
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from studies import Shelf, cell, with_component

from medqa_exp.report.build import Options, build_report
from medqa_exp.report.render.tables import sections
from medqa_exp.report.study.answers import answers_of
from medqa_exp.report.study.selection import Selection

STUDIES, QUESTIONS = int(os.environ.get("MEDQA_STUDIES", 120)), 400
PROMPTS, PROTOCOLS = ("reference", "numbers", "instruction"), ("zero_shot", "rotated", "few_shot")


class Study(Shelf):
    """A real cell's record for each set-up, under each model's name, with drawn answers."""

    def __init__(self, folder, models, prompts=1, protocols=1, seeds=0, slices=0):
        grid = product(PROTOCOLS[:protocols], PROMPTS[:prompts])
        cells = [cell(folder, [0], protocol, prompt=prompt) for protocol, prompt in grid]
        if seeds:
            settings = ({"protocol__shots": 1, "subset__train_seed": x} for x in range(seeds))
            cells = [cell(folder, [0], "few_shot", **one) for one in settings]
        names = [f"m{number}" for number in range(models)]
        super().__init__(
            with_component(x, "model", name=name, source=name, aliases=(name,))
            for name in names
            for x in cells
        )
        self.models, self.luck = models, 0.15 * bool(seeds)
        ids = [f"demo-test-{n:04}" for n in range(QUESTIONS)]
        none = {"scale": "", "confidences": np.full(QUESTIONS, np.nan), "item_hashes": None}
        subjects = {f"subject {n}": ids[n::slices] for n in range(slices)}
        self.blank = replace(
            answers_of(cells[0]), item_ids=ids, key="A" * QUESTIONS, subjects=subjects, **none
        )

    def report(self, rng, **options):
        """A model's set-ups share its knowledge, and a seed's luck moves a whole run."""
        runs = self.search()
        knowledge = rng.normal(size=QUESTIONS) + rng.normal(0, 0.6, (self.models, QUESTIONS))
        noise = rng.normal(rng.normal(0, self.luck, (len(runs), 1)), 0.5, (len(runs), QUESTIONS))
        right = knowledge.repeat(len(runs) // self.models, axis=0) + noise > 0
        self.answers = [replace(self.blank, choices="".join(np.where(x, "A", "B"))) for x in right]
        runs = [
            replace(run, metrics=run.metrics | {"accuracy": x.mean(), "n_test": QUESTIONS})
            for run, x in zip(runs, right, strict=True)
        ]
        return build_report(self, Selection(runs, []), Options(**options)).boards[0]

    def fetch_all(self, runs, keep, replies):
        return self.answers


def claims(report):
    """What the page calls real. No verdict on it may contradict the letters."""
    tables, found = sections(report), set()
    for heading in (x for x in tables if x.startswith("By ")):
        words = {cell for table in tables[heading] for line in table.lines for cell in line.cells}
        if words & {"better than the baseline", "worse than the baseline"}:
            found.add(heading)
    found |= {words for words in ("lead is real", "matters") if words in report.headline}
    sliced = (x for one in report.slices for some in one.contrasts for x in some.comparisons)
    found |= {"in a slice" for one in sliced if one.verdict != "inconclusive"}
    groups = {row.entry.run_id: set(row.entry.groups) for row in report.board.rows}
    for contrast in report.contrasts:
        for one in contrast.comparisons:
            share = bool(groups[one.run_id] & groups[contrast.baseline_run_id])
            assert share == (one.verdict == "inconclusive")
    return found | ({"letters"} if set().union(*groups.values()) != {1} else set())


AMONG_MODELS = ["By model", "lead is real"]


@pytest.mark.parametrize(
    ("design", "options", "kept"),
    [
        ({"models": 10}, {}, [*AMONG_MODELS, "letters"]),
        ({"models": 30}, {}, [*AMONG_MODELS, "letters"]),
        ({"models": 10}, {"baseline": "m0"}, AMONG_MODELS),
        ({"models": 2, "protocols": 3}, {}, [*AMONG_MODELS, "matters"]),
        ({"models": 3, "prompts": 3}, {}, [*AMONG_MODELS, "matters"]),
        ({"models": 1, "prompts": 3}, {}, ["By prompt", "matters", "letters"]),
        ({"models": 2, "seeds": 3}, {}, [*AMONG_MODELS, "letters"]),
        ({"models": 3, "slices": 4}, {}, [*AMONG_MODELS, "in a slice"]),
    ],
    ids=str,
)
@pytest.mark.slow
def test_equal_set_ups_are_seldom_told_apart(tiny, design, options, kept):
    study, rng = Study(tiny(), **design), np.random.default_rng(0)
    counts = Counter(x for _ in range(STUDIES) for x in claims(study.report(rng, **options)))
    print(design, options, {claim: count / STUDIES for claim, count in sorted(counts.items())})
    assert max(counts[claim] for claim in kept) <= stats.binom.ppf(0.95, STUDIES, 0.05)
