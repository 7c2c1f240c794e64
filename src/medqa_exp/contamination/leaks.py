"""Searching a training corpus for an exam's questions, on all cores."""

import json
import multiprocessing
import re
import signal
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from medqa_exp.contamination.corpus import LONGEST_NAME, Piece
from medqa_exp.contamination.matching import Matcher, letters_of
from medqa_exp.data.questions import Item, folded

COLUMNS = ("item_id", "leak", "file", "record", "share")  # of the tables that are written
_BLOCK = 2048
_UNDECODED = re.compile("[\udc80-\udcff]")
_ALONE = 8  # pieces that are searched before workers could have started


class Hit(NamedTuple):
    question: int
    leak: str  # "exact" or "near"
    share: float  # of the question's grams
    file: str = ""
    record: int = 0  # or line, from 1


@dataclass
class Findings:
    """Of one piece."""

    file: str
    hits: list[Hit] = field(default_factory=list)
    n_chars: int = 0
    doubts: Counter[str] = field(default_factory=Counter)


def search(items: Sequence[Item], pieces: Iterable[Piece], workers: int) -> Iterator[Findings]:
    """In the corpus's order. Only a few pieces a worker are in memory at a time."""
    stream = iter(pieces)
    head = list(islice(stream, _ALONE + 1))
    if workers == 1 or len(head) <= _ALONE:
        matcher = Matcher(items)
        yield from (search_piece(matcher, piece) for piece in chain(head, stream))
        return
    context = multiprocessing.get_context("spawn")  # pyarrow's threads would not survive a fork
    with ProcessPoolExecutor(workers, context, _start_worker, (items,)) as pool:
        waiting = deque[Future[Findings]]()
        for piece in chain(head, stream):
            waiting.append(pool.submit(_search_in_worker, piece))
            if len(waiting) > 3 * workers:
                yield waiting.popleft().result()
        yield from (one.result() for one in waiting)


_matchers: list[Matcher] = []


def _start_worker(items: Sequence[Item]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the search
    _matchers.append(Matcher(items))


def _search_in_worker(piece: Piece) -> Findings:
    return search_piece(_matchers[0], piece)


def search_piece(matcher: Matcher, piece: Piece) -> Findings:
    found, content = Findings(piece.file), piece.content
    if isinstance(content, str) and not content.isascii() and _UNDECODED.search(content):
        found.doubts["encoding"] += 1
    if piece.kind == "text":
        before, after = piece.margins
        found.n_chars = len(content) - before - after
        for hit, place in _Text(content).hits(matcher):
            if before <= place < len(content) - after:
                line = piece.first + content.count("\n", 0, place)
                found.hits.append(hit._replace(file=piece.file, record=line))
        return found
    for number, record in enumerate(_records(piece, found), piece.first):
        text = "\n".join(_strings(record))
        found.n_chars += len(text)
        if hits := [hit for hit, _ in _Text(text).hits(matcher)]:
            best = strongest(hits).values()
            found.hits += (hit._replace(file=piece.file, record=number) for hit in best)
    return found


def strength(hit: Hit) -> tuple[bool, float]:
    return hit.leak == "exact", hit.share


def strongest(hits: Iterable[Hit]) -> dict[int, Hit]:
    """By question."""
    return {hit.question: hit for hit in sorted(hits, key=strength)}


def _records(piece: Piece, found: Findings) -> Iterator[Any]:
    if piece.kind != "json lines":
        yield from piece.content.to_pylist() if piece.kind == "columns" else piece.content
        return
    for line in piece.content.split("\n"):
        try:
            yield json.loads(line.lstrip("\ufeff") or "null")
        except (ValueError, RecursionError):
            found.doubts["json"] += bool(line.strip())
            yield line


def _strings(record: Any) -> list[str]:
    """In order, at any depth, and also out of JSON that is stored as a string."""
    strings, waiting = [], [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            if value.startswith(('{"', '[{"', '["')):
                with suppress(ValueError, RecursionError):
                    waiting.append(json.loads(value))
                    continue
            strings.append(value)
        elif isinstance(value, dict):
            for key, member in value.items():
                waiting += (key, member) if len(key) > LONGEST_NAME else (member,)
        elif isinstance(value, (list, tuple)):
            waiting += value
        elif isinstance(value, bytes):
            strings.append(value.decode(errors="replace"))
    return strings[::-1]


class _Text:
    """A document, and the way back from a place among its letters to a place in it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._blocks = [letters_of(text[at : at + _BLOCK]) for at in range(0, len(text), _BLOCK)]

    def hits(self, matcher: Matcher) -> Iterator[tuple[Hit, int]]:
        """Each with its place in the text."""
        for copy in matcher.copies(b"".join(self._blocks)):
            key = matcher.questions[copy.question].key
            place = self._place(copy.start)
            is_exact = copy.is_whole and key in folded(
                self.text[max(0, place - len(key)) : self._place(copy.end - 1) + len(key)]
            )
            if is_exact or copy.is_near:
                yield Hit(copy.question, "exact" if is_exact else "near", copy.share), place
        for question, pattern in matcher.unlettered.items():
            yield from (
                (Hit(question, "exact", 1.0), x.start()) for x in pattern.finditer(self.text)
            )

    @cached_property
    def _letters_before(self) -> list[int]:
        return [0, *accumulate(map(len, self._blocks))]

    def _place(self, letter: int) -> int:
        before = self._letters_before
        block = bisect_right(before, letter) - 1
        start = block * _BLOCK

        def letters_upto(count: int) -> int:
            return before[block] + len(letters_of(self.text[start : start + count + 1]))

        return start + bisect_right(range(_BLOCK), letter, key=letters_upto)
