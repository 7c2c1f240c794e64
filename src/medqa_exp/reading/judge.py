"""A second model as one more reader: it says which option a reply means, and never sees the key."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import JudgeSettings
from medqa_exp.data.questions import LETTERS, Item, folded
from medqa_exp.models.capabilities import Reply, tokens_of
from medqa_exp.models.thinking import split_thinking
from medqa_exp.prompts import ReplyRequest

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel

VERSION = 1  # raise it whenever the judge could be asked or read otherwise
NO_OPTION = -1  # a verdict, beside the options' places. None is no verdict at all.
_MANY, _FEW = 0.1, 2  # failures: a share of the readings, and a count
_AROUND = " \t\r\n.。*`\"'“”\u2018\u2019"
_LABEL = re.compile(r"\A(?:(?:final )?answer|verdict|option)\W{0,3}:[\s*]*|\Aoption ", re.I)
_MARKED = re.compile(r"[(\[]?([A-Za-z]|\d\d?)(?:[)\]]|[)\]*]*[.:)]\**\s+(.+))?", re.DOTALL)
_NONE = re.compile(r"none( of (them|these|the (options|above)))?")
_SPECIAL_TOKEN = re.compile(r"[<\[](?=[^\s\d=])")  # how those of chat templates begin


@dataclass(frozen=True)
class Case:
    """A reply that is to be read."""

    item: Item  # with the options in the order that the model saw
    reply: Reply  # less its thinking
    marks: Sequence[str] | None  # those that the model saw, or None if it saw no options
    needs_its_order: bool = False  # its options speak of each other's places

    @property
    def keeps_its_marks(self) -> bool:
        """Whether the reply or an option may name an option by the mark that the model saw."""
        text = unicodedata.normalize("NFKC", self.reply.text)
        words = set(re.findall(r"[A-Za-z]+|\d+", text)) - {"a"}
        named = {word.upper() for word in words}.intersection(self.marks or ())
        return bool(self.marks) and (self.needs_its_order or bool(named))


@dataclass(frozen=True)
class _Listing:
    """A case's options in one order, with their marks."""

    case: Case
    order: tuple[int, ...]

    @property
    def places(self) -> dict[str, int]:
        """Each mark's option, from the first line to the last."""
        if self.case.marks and self.case.keeps_its_marks:
            return {self.case.marks[place]: place for place in self.order}
        return dict(zip(LETTERS, self.order, strict=False))


class Judge:
    """A verdict stands once the judge has given it under two orders of the options."""

    def __init__(self, model: CachedModel, settings: JudgeSettings) -> None:
        self.model, self._settings = model, settings

    def read(self, cases: Sequence[Case]) -> tuple[list[int | None], dict[str, float]]:
        """Each case's verdict, and the metrics of this work. Many failures raise an error."""
        listings = [_listings(case) for case in cases]
        heard: list[list[tuple[_Listing, Reply]]] = [[] for _ in cases]
        self._hear([some[:2] for some in listings], heard)
        tie_breaks = [x[2:] if _is_open(y) else [] for x, y in zip(listings, heard, strict=True)]
        self._hear(tie_breaks, heard)
        verdicts = list(map(_standing, heard))
        failed = [some for some, verdict in zip(heard, verdicts, strict=True) if verdict is None]
        if len(failed) > max(_FEW, _MANY * len(cases)):
            raise self._too_many(failed, len(cases))
        replies = [reply for some in heard for _, reply in some]
        counts = {"n_judged": len(cases), "n_judge_failed": len(failed)}
        return verdicts, {**counts, **tokens_of(replies, "_judge")}

    def requests(self, case: Case) -> list[ReplyRequest]:
        """All that may be asked about one case."""
        return list(map(self._request, _listings(case)))

    def _hear(self, wanted: list[list[_Listing]], heard: list[list]) -> None:
        requests = [self._request(listing) for some in wanted for listing in some]
        with self._settings.in_its_role():
            replies = iter(self.model.generate(requests, is_silent=_is_silent))
        for some, own in zip(wanted, heard, strict=True):
            own += [(listing, next(replies)) for listing in some]

    def _request(self, listing: _Listing) -> ReplyRequest:
        item, settings = listing.case.item, self._settings
        lines = (f"{mark}. {_on_one_line(item.options[x])}" for mark, x in listing.places.items())
        text = settings.template.format(
            question=item.question, options="\n".join(lines), reply=_quoted(listing.case.reply)
        )
        return ReplyRequest(item.plain, text, settings.max_new_tokens, thinks=False)

    def _too_many(self, failed: list[list[tuple[_Listing, Reply]]], total: int) -> MedqaError:
        replies = [reply for _, reply in failed[0]]
        said = ", then ".join(json.dumps(_spoken(x)[:80], ensure_ascii=False) for x in replies)
        if any(reply.truncated for reply in replies):
            fix = "Its prompt did not fit its window. Take a judge with a longer one"
        elif any(reply.finish_reason == "length" for reply in replies):
            fix = "It was cut off. Raise judge.max_new_tokens, or take another judge"
        elif None in (_verdict(*one) for one in failed[0]):
            fix = "Only a mark, an option's text or None counts. Take another judge or template"
        else:
            fix = "It follows the options' order, and not the reply. Take another judge"
        return MedqaError(
            f"The judge {self.model.name} gave no verdict on {len(failed):,} of {total:,} replies, "
            f"so there is no accuracy. On {failed[0][0][0].case.item.id} it wrote {said}. {fix}, "
            "and add resume=true: the model's replies are in the cache."
        )


def option_with_text(text: str, options: Sequence[str]) -> int | None:
    """The one option whose whole text this is, but for case, spacing and a full stop."""
    places = [n for n, option in enumerate(options) if _bare(option) == _bare(text)]
    return places[0] if len(places) == 1 and _bare(text) else None


def is_a_mark(text: str) -> bool:
    """Whether the text is a letter alone, as in `B` or `(b)`."""
    return bool(re.fullmatch(r"[(\[]?[a-z][)\]]?", _bare(text)))


def _listings(case: Case) -> list[_Listing]:
    """Up to three, in no two of which an option has the same place.

    They are drawn from the options' texts, so neither the exam's order nor its key shows in them.
    """
    item, places = case.item, range(len(case.item.options))
    if case.needs_its_order:
        return [_Listing(case, tuple(places))]
    by_text, orders = sorted(places, key=item.options.__getitem__), list[tuple[int, ...]]()
    attempts = count()
    while len(orders) < min(3, len(places)):
        draw = digest(item.question, next(attempts))
        order = tuple(x for _, x in sorted((digest(draw, n), x) for n, x in enumerate(by_text)))
        if all(order[n] != earlier[n] for earlier in orders for n in places):
            orders.append(order)
    return [_Listing(case, order) for order in orders]


def _standing(heard: Sequence[tuple[_Listing, Reply]]) -> int | None:
    verdict, times = Counter(_verdict(*one) for one in heard).most_common(1)[0]
    return verdict if times >= min(2, len(heard)) else None


def _is_open(heard: Sequence[tuple[_Listing, Reply]]) -> bool:
    """Whether one more order could give a verdict its second voice."""
    return len({_verdict(*one) for one in heard}) > 1


def _verdict(listing: _Listing, reply: Reply) -> int | None:
    """Only a whole verdict counts: a mark, an option's text, the two together, or None."""
    if reply.truncated or reply.finish_reason in ("length", "content_filter"):
        return None
    options, places = listing.case.item.options, listing.places
    text = _LABEL.sub("", _spoken(reply).strip(_AROUND)).strip(_AROUND)
    marked = _MARKED.fullmatch(text)
    place = places.get(marked[1].upper()) if marked else None
    if marked and place is not None and _bare(marked[2] or options[place]) == _bare(options[place]):
        return place
    by_text = option_with_text(text, options)
    if _bare(text) == "none":  # which an option may be, too
        return NO_OPTION if by_text is None else None
    return NO_OPTION if by_text is None and _NONE.fullmatch(_bare(text)) else by_text


def _quoted(reply: Reply) -> str:
    """As a JSON string, which no quote or line break in it can end, and with no special token."""
    text = json.dumps(_SPECIAL_TOKEN.sub(r"\g<0> ", reply.text.strip()), ensure_ascii=False)
    return f"{text} (It was cut off here.)" if reply.finish_reason == "length" else text


def _spoken(reply: Reply) -> str:
    return split_thinking(reply.text)[1].strip()


def _is_silent(reply: Reply, _request: ReplyRequest) -> bool:
    return not _spoken(reply) and reply.finish_reason != "content_filter"


def _on_one_line(option: str) -> str:
    """Some of MedQA's options end in a line break and a stray quote."""
    return " ".join(option.removesuffix('\n"').split())


def _bare(text: str) -> str:
    return folded(text).lstrip(_AROUND.replace(".", "")).rstrip(_AROUND)  # ".5" is not "5"
