"""What two printed accuracies on one exam can show, and what they cannot."""

import argparse
from collections.abc import Sequence

from medqa_exp.cli.terminal import command, say_wrapped, show_table
from medqa_exp.statistics.paired import detectable_difference
from medqa_exp.statistics.printed import Pair, Printed, p_range, read_accuracies
from medqa_exp.statistics.ranks import ALPHA

MOST_QUESTIONS = 100_000


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp gap", description=__doc__)
    parser.add_argument("accuracy", nargs=2, help="as it is printed, such as 91.1 or 0.911")
    parser.add_argument("--n", type=int, required=True, help="the questions; MedQA has 1273")
    arguments = parser.parse_args(words)
    if not 0 < arguments.n <= MOST_QUESTIONS:
        parser.error(f"--n must be from 1 to {MOST_QUESTIONS:,}")
    with command():
        printed = zip(
            read_accuracies(arguments.accuracy, arguments.n), arguments.accuracy, strict=True
        )
        (higher, first), (lower, second) = sorted(printed, key=lambda x: x[0].share, reverse=True)
        pair = Pair(higher.nearest, lower.nearest, arguments.n)
        say_wrapped(
            f"Of {pair.n:,} questions, {first} is {_counted(higher)} and {second} is "
            f"{_counted(lower)}: a gap of {_gap(higher, lower)}."
        )
        for one, text in ((higher, first), (lower, second)):
            if not one.counts:
                say_wrapped(
                    f"No number of right answers rounds to {text}. It may be a mean over runs, or "
                    "of other questions, and then what follows does not hold.",
                    "yellow",
                )
        say_wrapped(_verdict(pair, *p_range(higher, lower)), "bold")
        print()
        _show_cases(pair)


def _counted(one: Printed) -> str:
    low, high = one.ends
    return f"{low:,} to {high:,}" if low < high else f"{low:,}" if one.counts else f"about {low:,}"


def _gap(higher: Printed, lower: Printed) -> str:
    least, most = higher.ends[0] - lower.ends[1], higher.ends[1] - lower.ends[0]
    if least < most:
        return f"{least:,} to {most:,} questions"
    return "1 question" if most == 1 else f"{most:,} questions"


def _verdict(pair: Pair, lowest: float, highest: float) -> str:
    said = f"The exact McNemar test gives p from {lowest:.3g} to {highest:.3g}"
    if highest <= ALPHA:
        return f"{said}, so the gap is real, however the two disagree."
    if lowest > ALPHA:
        return f"{said}, so the gap could be chance, however the two disagree."
    said += (
        ", by how often the two disagree. So these figures alone do not show that the gap is real"
    )
    if (lost := pair.most_lost_if_real) is not None and lost < pair.most_lost:
        said += f": that needs {pair.gap + 2 * lost:,} disagreements or fewer"
    return f"{said}. Ask for the answers to each question."


def _show_cases(pair: Pair) -> None:
    cases = {
        pair.most_lost_if_real: f"the most with p ≤ {ALPHA}",
        pair.lost_if_unrelated: "unrelated mistakes",
        pair.most_lost: "the most possible",
        0: "the fewest possible",
    }
    rows = []
    for lost in sorted(x for x in cases if x is not None):
        count = pair.gap + 2 * lost
        found = detectable_difference(count, pair.n, ALPHA)
        detectable = f"{found:.1%}, or {found * pair.n:,.0f} questions" if found else "none"
        split = f"{count:,} ({pair.gap + lost:,} to {lost:,})"
        rows.append([cases[lost], split, f"{pair.p(lost):.3g}", detectable])
    show_table(
        [f"with {pair.first:,} and {pair.second:,} right", "disagreements", "p", "detectable gap"],
        rows,
    )
    say_wrapped(
        "The detectable gap is the smallest true one that this exam finds with 80% power, if the "
        "models disagree so often.",
        "dim",
    )
