"""Which replies a judge reads, and what its verdicts make of them."""

from collections.abc import Sequence
from dataclasses import replace

from medqa_exp.conditions.drawing import needs_its_order
from medqa_exp.data.questions import Item
from medqa_exp.models.capabilities import Reply
from medqa_exp.protocols.samples import JUDGE, Sample
from medqa_exp.reading import Reading
from medqa_exp.reading.judge import NO_OPTION, Case, Judge


def judged(
    judge: Judge, samples: Sequence[Sample], shown: Sequence[tuple[Item, Sequence[str]]]
) -> tuple[list[Sample], dict[str, float]]:
    """The samples once the judge has read those that the rules could not, and its metrics.

    `shown` has the item and the marks that each sample saw.
    """
    cases = {
        place: case_of(sample.reply, item, marks)
        for place, (sample, (item, marks)) in enumerate(zip(samples, shown, strict=True))
        if _is_for_the_judge(sample, item)
    }
    verdicts, metrics = judge.read(list(cases.values()))
    read = list(samples)
    for (place, case), verdict in zip(cases.items(), verdicts, strict=True):
        read[place] = replace(samples[place], reading=_reading(verdict, samples[place], case))
    return read, metrics


def case_of(reply: Reply, item: Item, marks: Sequence[str]) -> Case:
    return Case(item, reply, None if item.without_options else marks, needs_its_order(item))


def _is_for_the_judge(sample: Sample, item: Item) -> bool:
    unread = ("unreadable", "cut_off") if item.without_options else ("unreadable",)
    return sample.reading.no_answer in unread and bool(sample.reply.text.strip())


def _reading(verdict: int | None, sample: Sample, case: Case) -> Reading:
    if verdict is None:
        return Reading(None, JUDGE, "judge_failed")
    if verdict != NO_OPTION:
        return Reading(verdict, JUDGE)
    if case.item.without_options and not sample.is_cut_off:
        return Reading(None, JUDGE, "no_option")
    return replace(sample.reading, rule=JUDGE)
