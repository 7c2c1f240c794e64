"""Judging each mention of a dataset by its own sentence, or else by what stands round it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from medqa_exp.contamination.cards.outline import Block, outline
from medqa_exp.contamination.cards.sentences import (
    EVALUATION,
    NAME,
    SCORE,
    TRAINING,
    Claim,
    any_case,
    claim_of,
)

_REACH = 1000  # characters on each side of a name, which bounds the time for an endless sentence
_RESULTS = any_case(
    rf"{EVALUATION.pattern}|\b(benchmark|comparison|baselines|(related|prior) work|test (data|set))"
)
_OTHER_TOPIC = any_case(
    r"\b(citations?|references?|bibtex|prompt|inference|input|figure|chart|table)\b|^\W*examples?\b"
)
_AMOUNT = any_case(
    r"\b(size|samples?|examples|weights?|ratio|tokens|count|rows|share|proportion|percent\w*"
    r"|fraction|mix\w*|epochs?|questions|instances|amount|number|pairs)\b|#"
)
_DATA_LABEL = any_case(r"^\W*([\w-]+ ){0,2}(data(sets?)?|sources?|corp(us|ora))( used)?\b")
_INCLUDES = any_case(
    r"\b(includ|contain|consist|compris|combin|mix|use[ds]?\b|drawn|taken|sampled)"
)
_POINTS_ON = any_case(r"\b(below|follow(ing|s)|next|listed|these)\b")
_POINTS_BACK = any_case(r"\b(above|these|those|they|them|aforementioned)\b")
_SO_WAS_OURS = any_case(r"\b((so|as) (was|were|did) (ours?|this|we|it)|ours,? too|likewise)\b")
_ANNOUNCES_DATA = any_case(r"\b(datasets|sets|sources|corpora)\W*$")
_NOT_TRAINING_CODE = any_case(r"eval|bench|@(article|misc|inproceedings)")


def mentions(text: str, dataset: re.Pattern[str], model_id: str) -> Iterator[tuple[Claim, str]]:
    """Yield what each mention of the dataset claims, and its line."""
    title, blocks = outline(text)
    own = _own_names(title, blocks, model_id)
    for place, block in enumerate(blocks):
        if dataset.search(block.text):
            yield from _Context(blocks, place, own).mentions(dataset)


def _own_names(title: str, blocks: list[Block], model_id: str) -> set[str]:
    """Take the model's names from the title and the id. Without a title, the first name serves."""
    if not title and (first := NAME.search(" ".join(block.text for block in blocks[:2]))):
        title = first[0]
    names = re.findall(r"[\w.-]*\w", f"{title} {PurePath(model_id).name}".lower())
    parts = (name.split("-") for name in names)
    return {"-".join(some[:count]) for some in parts for count in range(1, len(some) + 1)}


@dataclass(frozen=True)
class _Context:
    """A block that names the dataset, among the card's others."""

    blocks: Sequence[Block]
    number: int
    own: set[str]

    @property
    def block(self) -> Block:
        return self.blocks[self.number]

    def mentions(self, dataset: re.Pattern[str]) -> Iterator[tuple[Claim, str]]:
        block = self.block
        if block.kind == "code":
            line = next(x for x in block.text.splitlines() if dataset.search(x)).strip()
            unrelated = _NOT_TRAINING_CODE.search(block.text)
            yield Claim.UNRELATED if unrelated else self._by_heading(), line
            return
        for place, sentence in enumerate(block.sentences):
            following = block.sentences[place + 1 : place + 2]
            for found in dataset.finditer(sentence):
                before = sentence[max(0, found.start() - _REACH) : found.start()]
                after = sentence[found.end() : found.end() + _REACH]
                claim = self._by_sentence(before, after)
                if block.table:
                    yield self._in_table(claim), " | ".join(_texts(self._row()))
                elif _SO_WAS_OURS.search(" ".join([after, *following])):
                    is_firm = claim in (Claim.TRAINED, Claim.DENIED)
                    yield claim if claim and is_firm else Claim.UNCLEAR, sentence
                else:
                    yield claim or self._by_context(before, after, following), sentence

    def _by_sentence(self, before: str, after: str = "") -> Claim | None:
        heading = next((x for x in self.block.headings if _topic(x)), "")
        return claim_of(before, after, self.own, in_results=bool(_RESULTS.search(heading)))

    def _row(self) -> list[Block]:
        return next(row for row in self.block.table if self.block in row)

    def _in_table(self, said: Claim | None) -> Claim:
        head, row = self.block.table[0], self._row()
        column = row.index(self.block)
        if row is head:
            beside = [x[column] for x in self.block.table[1:] if column < len(x)]
        else:
            beside = [x for x in row if x is not self.block]
        titles = " ".join(_texts(head))
        has_figures = any(SCORE.search(x) or re.fullmatch(r"\d\d", x) for x in _texts(beside))
        if has_figures and (row is head or not _AMOUNT.search(titles) or _RESULTS.search(titles)):
            title = head[column].text if row is not head and column < len(head) else ""
            of_training = TRAINING.search(f"{title} {self.block.text}")
            return Claim.UNCLEAR if of_training else Claim.UNRELATED
        if said:
            return said
        labels = _texts([*beside, *head[column : column + 1]])
        kinds = {_topic(label) for label in labels if len(label.split()) <= 4} - {None}
        if len(kinds) == 1 and not re.match(r"\W*model", head[0].text.lower()):
            return kinds.pop() or Claim.UNCLEAR
        return Claim.UNCLEAR if Claim.TRAINED in kinds else self._in_list(is_data=True)

    def _by_context(self, before: str, after: str, following: Sequence[str]) -> Claim:
        """Judge by context. A word about scores clears a mention only if none is about training."""
        sentence, around = f"{before} {after}", self._by_neighbours(before, after, following)
        if around is Claim.TRAINED:
            return Claim.UNCLEAR if EVALUATION.search(sentence) else around
        of_training = TRAINING.search(after) or self._by_heading(is_data=True) is Claim.TRAINED
        return Claim.UNRELATED if _RESULTS.search(sentence) and not of_training else around

    def _by_neighbours(self, before: str, after: str, following: Sequence[str]) -> Claim:
        block = self.block
        headings = " ".join(block.headings[:1])
        may_be_an_amount = _DATA_LABEL.search(headings) or _AMOUNT.search(f"{headings} {after}")
        if SCORE.search(f"{before} {after}") and not may_be_an_amount:
            return Claim.UNRELATED
        if claim := self._pointing_back(following):
            return claim
        is_data = bool(_DATA_LABEL.search(before) or _INCLUDES.search(f"{before} {after}"))
        if re.match(r"\W*(to|for) ", after) and not TRAINING.search(after):  # some other purpose
            return self._by_heading()
        if block.kind == "item":
            is_bare = len(before.split()) <= 2 or before.rstrip().endswith((",", "and"))
            return self._in_list(is_data=is_data or is_bare)
        if block.kind == "heading":
            return _topic(block.text) or self._by_heading()
        has_verb = re.search(r"\b(is|are|was|were|we|it)\b", f"{before} {after}".lower())
        is_a_list = bool(_DATA_LABEL.search(headings)) and not has_verb
        return self._by_heading(is_data=is_data or is_a_list)

    def _in_list(self, *, is_data: bool) -> Claim:
        """Judge a list item by its parent items, the sentences round its list, and its headings."""
        block = self.block
        leads = [parent.text for parent in block.parents]
        if lead_in := self._lead_in():
            leads.append(lead_in)
        for lead in leads:
            as_label = _topic(lead) if len(lead.split()) <= 4 else None
            if claim := as_label or self._by_sentence(f"{lead.strip(' .:')}: "):
                return claim if is_data or claim is not Claim.TRAINED else Claim.UNCLEAR
        later = (x for x in self.blocks[self.number :] if x.kind not in ("item", "cell"))
        closing = next(later, None)
        if closing and closing.kind == "prose" and closing.headings == block.headings:
            return self._pointing_back(closing.sentences[:1]) or self._by_heading(is_data=is_data)
        return self._by_heading(is_data=is_data)

    def _lead_in(self) -> str | None:
        """Find the sentence before the list, or one that announces it from above its headings."""
        headings, crossed = self.block.headings, False
        for block in reversed(self.blocks[: self.number]):
            if block.kind == "heading":
                crossed = True
                if _topic(block.text):
                    return None
            elif block.kind == "prose":
                last = block.sentences[-1]
                is_of_data = _DATA_LABEL.search(next(iter(headings), ""))
                points_on = _POINTS_ON.search(last) or _ANNOUNCES_DATA.search(last)
                if crossed:
                    return last if points_on and is_of_data else None
                return last if points_on or last.endswith(":") else None
            elif crossed:
                return None
        return None

    def _pointing_back(self, sentences: Sequence[str]) -> Claim | None:
        """Read "It was trained on these", with the name in the pronoun's place."""
        for sentence in sentences:
            if found := _POINTS_BACK.search(sentence):
                said = self._by_sentence(sentence[: found.start()], sentence[found.end() :])
                return said or self._by_sentence(f"{sentence.rstrip('.')}: ")
        return None

    def _by_heading(self, *, is_data: bool = False) -> Claim:
        """A heading about training declares only what is given as data under it."""
        kind = next(filter(None, map(_topic, self.block.headings)), Claim.UNCLEAR)
        return Claim.UNCLEAR if kind is Claim.TRAINED and not is_data else kind


def _topic(heading: str) -> Claim | None:
    """What a heading or a label announces. "Training and evaluation data" leaves it open."""
    names_a_model = re.search(r"(ed|base) (\w+ )?models?\b", heading)
    training = not names_a_model and bool(TRAINING.search(heading))
    if _RESULTS.search(heading):
        return Claim.UNCLEAR if training and re.search(r"\band\b|&|/", heading) else Claim.UNRELATED
    if re.search(r"\b(not|exclu\w+|held[- ]out|decontaminat\w+)\b", heading.lower()):
        return Claim.UNRELATED
    if training:
        return Claim.TRAINED
    return Claim.UNRELATED if _OTHER_TOPIC.search(heading) else None


def _texts(cells: Sequence[Block]) -> list[str]:
    return [" ".join(cell.text.split()) for cell in cells]
