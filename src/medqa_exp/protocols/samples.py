"""The replies of `generate` and `cot`, read: their votes, counts, warnings and lines."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import first_few
from medqa_exp.data.questions import LETTERS, Item, item_hash, letters_of
from medqa_exp.metrics.scored import NO_OPTION_VOTE, Scored
from medqa_exp.models.capabilities import Reply, tokens_of
from medqa_exp.models.thinking import begins_inside_thinking, split_thinking
from medqa_exp.reading import Reading, read_reply
from medqa_exp.reading.confidence import stated_confidence
from medqa_exp.reading.judge import is_a_mark, option_with_text

_STATED = ("bare_mark", "final_line", "statement", "opening")  # rules that take no passing thought
_IDS_SHOWN = 20
JUDGE = "judge"  # in `read_by`


@dataclass(frozen=True)
class Sample:
    """A reply, less its thinking, and its reading."""

    reply: Reply
    reading: Reading
    order: tuple[int, ...] | None = None  # of the options, if this sample saw them shuffled
    confidence: float | None = None  # the one that it states, if it was asked for one

    @classmethod
    def of(cls, reply: Reply, item: Item, marks: Sequence[str]) -> "Sample":
        reply = _apart(reply)
        if reply.finish_reason == "content_filter":
            return cls(reply, Reading(None, no_answer="filtered"))
        if item.without_options:
            return cls(reply, _as_a_free_answer(reply, item))
        if reply.reasoning and not reply.text.strip() and reply.finish_reason == "stop":
            # A model that has ended has answered. A server's parser can file that as thinking.
            reading = read_reply(reply.reasoning, item, marks, cut_off=False)
            if reading.rule in _STATED:
                return cls(reply, reading)
        return cls(
            reply, read_reply(reply.text, item, marks, cut_off=reply.finish_reason == "length")
        )

    @classmethod
    def with_confidence(cls, reply: Reply, item: Item, marks: Sequence[str]) -> "Sample":
        """The rules read the reply without that number, which could pass for an option's."""
        reply = _apart(reply)
        confidence, rest = stated_confidence(reply.text, cut_off=reply.finish_reason == "length")
        return cls(reply, cls.of(replace(reply, text=rest), item, marks).reading, None, confidence)

    @property
    def is_cut_off(self) -> bool:
        return self.reply.finish_reason == "length"

    @property
    def was_read_from_reasoning(self) -> bool:
        return bool(self.reading.rule) and not self.reply.text.strip()

    @property
    def option(self) -> int | None:
        """The place that its option has in the question, wherever this sample saw it."""
        place = self.reading.option
        return self.order[place] if self.order and place is not None else place

    @property
    def letter(self) -> str | None:
        return None if self.option is None else LETTERS[self.option]

    @property
    def vote(self) -> str | None:
        """A free answer that is no option is still an answer, and can outvote the options."""
        return NO_OPTION_VOTE if self.reading.no_answer == "no_option" else self.letter


Samples = Mapping[Item, Sequence[Sample]]


def is_silent(reply: Reply, item: Item, marks: Sequence[str]) -> bool:
    """Whether it is empty or ends in its thinking. A filter's refusal says something."""
    if split_thinking(reply.text)[1].strip():
        return False
    reading = Sample.of(reply, item, marks).reading
    return not reading.rule and reading.no_answer != "filtered"


def with_opening_tags(replies: Sequence[Reply]) -> list[Reply]:
    """A chat template may open the thinking block, and a server without a parser does not say so.

    The replies that have ended show it. One that is cut off before the block ends is all thinking.
    """
    ended = [begins_inside_thinking(x.text) for x in replies if x.finish_reason == "stop"]
    if 2 * sum(ended) <= len(ended):
        return list(replies)
    return [
        replace(x, text=f"<think>{x.text}") if x.finish_reason == "length" else x for x in replies
    ]


def _as_a_free_answer(reply: Reply, item: Item) -> Reading:
    """The rules would take a letter, or an option that is merely mentioned. The judge does not."""
    if reply.finish_reason == "length":
        return Reading(None, no_answer="cut_off")
    if (place := option_with_text(reply.text, item.options)) is not None:
        return Reading(place, "option_text")
    if is_a_mark(reply.text):
        return Reading(None, "bare_mark", "no_option")
    return Reading(None, no_answer="unreadable")


def _apart(reply: Reply) -> Reply:
    thought, text = split_thinking(reply.text)
    if text == reply.text:
        return reply
    reasoning = "\n\n".join(filter(None, [reply.reasoning, thought])) or None
    return replace(reply, text=text, reasoning=reasoning)


def tallied(samples: Samples, metrics: Mapping[str, float]) -> Scored:
    """Each question's vote. A free answer that the judge failed on is neither right nor wrong."""
    reasons = {item: why_unanswered(some) for item, some in samples.items()}
    held = {
        item: some
        for item, some in samples.items()
        if not (item.without_options and reasons[item] == "judge_failed")
    }
    if not held:
        raise MedqaError("The judge gave no verdict on any reply. Take another judge.")
    left_out = {"n_unjudged": len(samples) - len(held)} if len(held) < len(samples) else {}
    votes = [[x.vote for x in some] for some in held.values()]
    details: dict[str, list[Any]] = {"votes": votes} if max(map(len, votes)) > 1 else {}
    if any(item.without_options for item in held):
        details["no_option"] = [reasons[item] == "no_option" for item in held]
    is_stated = any(x.confidence is not None for some in held.values() for x in some)
    if is_stated or "votes" in details:
        details["confidence"] = [_confidence(some, is_stated) for some in held.values()]
    return Scored(
        scores=[_shares(item, some) for item, some in held.items()],
        truncated=[some[0].reply.truncated for some in held.values()],
        answered=[reasons[item] is None for item in held],
        details=details,
        metrics={**_counts(samples), **metrics, **left_out},
        replies=list(_lines(samples)),
        item_ids=[item.id for item in held] if left_out else None,
    )


def _confidence(samples: Sequence[Sample], is_stated: bool) -> float | None:
    """The mean that the winning samples state, or else their share of the vote."""
    votes = Counter(x.vote for x in samples if x.vote)
    winner = min(votes, key=lambda x: (-votes[x], x == NO_OPTION_VOTE, x), default=None)
    winners = [x for x in samples if winner and x.vote == winner]
    if not is_stated:
        return len(winners) / len(samples) or None
    stated = [x.confidence for x in winners if x.confidence is not None]
    return round(fmean(stated), 12) if stated else None  # so that equal means tie


def _shares(item: Item, samples: Sequence[Sample]) -> list[float]:
    votes = [sample.option for sample in samples]
    return [votes.count(option) / len(votes) for option in range(len(item.options))]


def why_unanswered(samples: Sequence[Sample]) -> str | None:
    """The commonest reason among a question's samples, unless an option wins their vote."""
    votes = Counter(x.vote for x in samples if x.vote)
    against = votes.pop(NO_OPTION_VOTE, 0)
    if votes or against:
        return "no_option" if against > max(votes.values(), default=0) else None
    reasons = Counter(x.reading.no_answer for x in samples)
    return "judge_failed" if "judge_failed" in reasons else reasons.most_common(1)[0][0]


def _counts(samples: Samples) -> dict[str, float]:
    replies = [x.reply for some in samples.values() for x in some]
    reasons = Counter(map(why_unanswered, samples.values()))
    counted = ["declined", "unreadable", "filtered"]
    if any(item.without_options for item in samples):
        counted.append("no_option")
    return {
        "n_replies": len(replies),
        "n_cut_off": sum(any(x.is_cut_off for x in some) for some in samples.values()),
        **{f"n_{why}": reasons[why] for why in counted},
        **tokens_of(replies),
    }


def warn_of_the_server(samples: Samples) -> None:
    """Say what a server's filter or its reasoning parser did to the replies."""
    ids = [
        x.id for x, some in samples.items() if any(y.reading.no_answer == "filtered" for y in some)
    ]
    if ids:
        shown = first_few(ids, _IDS_SHOWN)
        warn(
            "filtered", f"The server's content filter refused {len(ids)} of the questions: {shown}."
        )
    if count := sum(x.was_read_from_reasoning for some in samples.values() for x in some):
        warn(
            "read_from_reasoning",
            f"{count} replies ended with their answer in the reasoning and no other text, and were "
            "read from there. On a server, check that its reasoning parser is this model's.",
        )


def _lines(samples: Samples) -> Iterator[dict[str, Any]]:
    """Make the lines of replies.jsonl."""
    for item, some in samples.items():
        for number, sample in enumerate(some):
            yield {
                "item_id": item.id,
                "sample": number,
                "reply": sample.reply.text,
                "reasoning": sample.reply.reasoning,
                "finish_reason": sample.reply.finish_reason,
                **({"served_as": sample.reply.served_as} if sample.reply.served_as else {}),
                "prediction": letters_of([sample.reading.option])[0],
                "read_by": sample.reading.rule,
                "no_answer": sample.reading.no_answer,
                **({"order": letters_of(sample.order)} if sample.order else {}),
                "item_hash": item_hash(item.reordered(sample.order) if sample.order else item),
            }
