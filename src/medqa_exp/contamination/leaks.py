"""Searching a training corpus for an exam's questions, on all cores."""

import multiprocessing
import re
import signal
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, chain, groupby, islice
from typing import Any

from medqa_exp.base.errors import MedqaError
from medqa_exp.contamination.copies import Document, Hit, strength, strongest
from medqa_exp.contamination.corpus import Piece
from medqa_exp.contamination.files import DECODER, unreadable
from medqa_exp.contamination.matching import Matcher
from medqa_exp.contamination.records import Member, contents_of
from medqa_exp.contamination.token_ids import Amounts
from medqa_exp.data.questions import Item

COLUMNS = ("item_id", "leak", "file", "record", "share")  # of the tables that are written
_UNDECODED = re.compile("[\udc80-\udcff]")
MOST_VERSIONS = 10  # a question that is near to more than these only shares their template
_FEW_PIECES = 8  # so few are searched sooner than workers could start


@dataclass
class Findings:
    """What the search found in one piece of a file."""

    file: str
    hits: list[Hit] = field(default_factory=list)
    n_chars: int = 0
    doubts: Counter[str] = field(default_factory=Counter)
    amounts: Amounts = field(default_factory=Amounts)


def search(items: Sequence[Item], pieces: Iterable[Piece], workers: int) -> Iterator[Findings]:
    """Yield findings in the corpus's order. A file of token ids is refused, as it hides text."""
    for file, findings in groupby(_search_all(items, pieces, workers), lambda found: found.file):
        amounts = Amounts()
        for found in findings:
            amounts.add(found.amounts)
            yield found
        amounts.check(file)


def copies_among(sought: Sequence[Item], among: Sequence[Item]) -> list[Hit]:
    """Search other questions as if they were a corpus. A hit's record counts them from 1."""
    records = [[item.question, *item.options] for item in among]
    [found] = search(sought, [Piece("", 1, "records", records)], workers=1)
    return found.hits


def _search_all(items: Sequence[Item], pieces: Iterable[Piece], workers: int) -> Iterator[Findings]:
    """Only a few pieces a worker are in memory at a time."""
    stream = iter(pieces)
    head = list(islice(stream, _FEW_PIECES + 1))
    if workers == 1 or len(head) <= _FEW_PIECES:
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
        _search_text(matcher, piece, found)
    elif piece.kind == "json lines":
        _search_lines(matcher, piece, found)
    elif piece.kind == "records":
        _search_records(matcher, enumerate(content, piece.first), found)
    else:
        try:
            _search_records(matcher, enumerate(content.to_pylist(), piece.first), found)
        except UnicodeDecodeError as error:
            raise MedqaError(
                f"{piece.file} has a column that is not UTF-8, so a copy in it could be missed. "
                "Save it as strings: --encoding does not apply to Parquet and Arrow."
            ) from error
    found.hits.sort(key=lambda hit: hit.record)
    return found


def _search_text(matcher: Matcher, piece: Piece, found: Findings) -> None:
    text, (before, after) = piece.content, piece.margins
    document = Document(text)
    found.n_chars += len(text) - before - after
    found.amounts.add_text(text, document.n_letters, piece.header)
    for copy in document.copies(matcher):
        if before <= copy.at < len(text) - after:
            line = piece.first + text.count("\n", 0, copy.at)
            found.hits.append(copy.hit._replace(file=piece.file, record=line))


def _search_lines(matcher: Matcher, piece: Piece, found: Findings) -> None:
    """Damaged lines are searched as one text, since a raw line break splits a string in two."""
    records, damaged = [], dict[int, str]()
    for number, line in enumerate(piece.content.split("\n"), piece.first):
        try:
            if line.strip():
                records.append((number, DECODER.decode(line.lstrip("\ufeff"))))
        except (ValueError, RecursionError):
            damaged[number] = line
    _search_records(matcher, records, found)
    if damaged:
        found.doubts["json"] += len(damaged)
        first = min(damaged)
        text = "\n".join(damaged.get(number, "") for number in range(first, max(damaged) + 1))
        _search_text(matcher, Piece(piece.file, first, "text", text), found)


def _search_records(matcher: Matcher, records: Iterable[tuple[int, Any]], found: Findings) -> None:
    lone_turns, seen = dict[int, str](), set[object]()
    for number, record in records:
        try:
            contents = contents_of(record)
        except RecursionError as error:
            raise unreadable(found.file, error) from error
        row = None if isinstance(record, Member) else f"Record {number} of {found.file}"
        found.amounts.add_record(contents, row, seen)
        text = contents.text()
        found.n_chars += len(text)
        copies = Document(text).copies(matcher)
        if (turns := contents.turns()) and turns not in text:
            copies += Document(turns).copies(matcher)
        if copies:
            best = strongest(copy.hit for copy in copies).values()
            found.hits += (hit._replace(file=found.file, record=number) for hit in best)
        if turn := contents.lone_turn(record):
            lone_turns[number] = turn
    if len(lone_turns) > 1:
        _search_across_records(matcher, lone_turns, found)


def _search_across_records(matcher: Matcher, turns: dict[int, str], found: Findings) -> None:
    """Find copies that span records, where each is one turn. They count where they start."""
    numbers, ends = list(turns), list(accumulate(len(turn) + 1 for turn in turns.values()))
    alone = {(hit.question, hit.record): hit for hit in found.hits}
    for copy in Document("\n".join(turns.values())).copies(matcher):
        spanned = numbers[bisect_right(ends, copy.start) : bisect_right(ends, copy.last) + 1]
        parts = [x for number in spanned if (x := alone.get((copy.hit.question, number)))]
        if all(strength(part) < strength(copy.hit) for part in parts):
            found.hits = [hit for hit in found.hits if hit not in parts]
            found.hits.append(copy.hit._replace(file=found.file, record=spanned[0]))
