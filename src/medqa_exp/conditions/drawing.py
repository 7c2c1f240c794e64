"""Draws that depend on a seed and the question alone, and the questions that allow them."""

import re
from dataclasses import replace
from itertools import count

from medqa_exp.base.digest import digest
from medqa_exp.data.questions import Item, Question, folded

_AND = r"(?: ?[,&+/] ?| ?,? (?:and|or|nor) )"
_ABOUT_OTHERS = re.compile(
    # all of the above, none of these; but not "all of the lobes" or "above the clavicle"
    r"\b(all|none|both|neither|either|any)\b.{0,16}\b(above|below|these|those|following|"
    r"previous|preceding|aforementioned|listed|mentioned|others?)"
    r"( (answers?|options?|choices?|statements?|mentioned|listed))*( (are|is) \w+)?$"
    r"|^(all|both|neither|none|(all|both|none) (are|is) (true|false|correct))$"
    r"|^(all|none) of (the )?(above|options|answers|choices)\b"
    # A and C; option B; B only
    rf"|^((both|only|either|neither|options?|choices?|answers?) )*\(?[a-j]\)?({_AND}\(?[a-j]\)?)+"
    r"( (only|both|(are|is) \w+))?$"
    r"|^(option|choice|answer) [a-j]$|^[a-j] only$"
    r"|\b(anteriores|ci-dessus|precedenti|genannten)$|^(以上|上述|上記)"
)
_EXCEPTION = re.compile(
    r"\b(NOT|(?i:except|excluding|incorrect|false|untrue|unlikely|least|excepto|salvo|sauf))\b"
    r"|(?i:\b(which|what|who)\b(?:(?!\b(if|when|because|but|despite|that|who|why|explanation)\b)[^,;]){0,90}"
    r"(\bnot|n't)\b)|除外|不正确|不是|错误的|不包括"
)
_NO_EXCEPTION = re.compile(r"\bat least\b|\bfalse[- ](positive|negative)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[a-z\d)\]])[.?!]\s+(?=[A-Z])|\n+|。")


def refers_to_places(item: Item) -> bool:
    """Whether an option speaks of other options, or they are bare letters that read like marks."""
    are_letters = all(re.fullmatch(r"\(?[a-z]\)?", _bare(option)) for option in item.options)
    return are_letters or has_option_about_others(item)


def needs_its_order(item: Item) -> bool:
    """Like `refers_to_places`, but "none of the other answers" means the same in any place."""
    options = tuple(x for x in item.options if not re.match("(all|none) of the other", _bare(x)))
    return refers_to_places(replace(item, options=options))


def has_option_about_others(item: Item) -> bool:
    """Whether an option speaks of other options, as "none of the above" does."""
    return any(_ABOUT_OTHERS.search(_bare(option)) for option in item.options)


def asked_in(item: Item) -> str:
    """The sentence of its question that asks."""
    sentences = [x for x in _SENTENCE_END.split(item.question) if re.search(r"\w", x)]
    return next((x for x in reversed(sentences) if "?" in x), "".join(sentences[-1:]))


def asks_for_exception(item: Item) -> bool:
    """Whether its question is like "All are true EXCEPT" or "Which is least likely?"."""
    return bool(_EXCEPTION.search(_NO_EXCEPTION.sub("", asked_in(item))))


def drawn_order(item: Item, seed: int, *purpose: str | int) -> tuple[int, ...]:
    """The places of the item's options, in a random order."""
    draws = [
        digest(seed, item.question, item.options, purpose, x) for x in range(len(item.options))
    ]
    return tuple(sorted(range(len(draws)), key=draws.__getitem__))


def another_order(item: Item, seed: int) -> tuple[int, ...]:
    """A random order that is not the item's own."""
    orders = (drawn_order(item, seed, "shuffled", attempt) for attempt in count())
    return next(order for order in orders if list(order) != sorted(order))


def wrong_options(question: Question, seed: int) -> list[int]:
    """The places of the options that do not read like the key, in a random order."""
    options = list(map(_bare, question.item.options))
    order = drawn_order(question.item, seed, "wrong")
    return [place for place in order if options[place] != options[question.answer]]


def _bare(option: str) -> str:
    return folded(option).strip(' ".')
