"""The records of a JSON file of any size, a few at a time.

Python's own decoder reads each, since Python wrote most such files: the streaming libraries refuse
its NaN, its lone surrogates and its long numbers.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from medqa_exp.contamination.files import DECODER
from medqa_exp.contamination.records import Member, may_be_question

LONGEST_LINE = 2**26  # of JSON Lines, and of a string in JSON
LARGEST_RECORD = 2**22  # in characters; the parts of a larger list or object are records
READ_CHARS = 2**20
_LOOKAHEAD = 64  # a number that ends this near the buffer's end may go on after it
_SPACE = re.compile(r"\s*")
_LIST_OF_NUMBERS = re.compile(r"\[\s*[-\d]")
_TOO_LARGE = object()


class JsonRecords:
    """A record is an element of an outermost list; outside any list, each member is one."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._buffer, self._at = text, "", 0
        self._chars_before, self._lines_before = 0, 0

    @property
    def position(self) -> int:
        return self._chars_before + self._at

    def __iter__(self) -> Iterator[Any]:
        while self._peek():
            yield from self._records("", opened="[{", is_element=True)

    def _records(self, key: str, opened: str, *, is_element: bool) -> Iterator[Any]:
        """Yield the next value's records. It is taken apart if it starts with one of `opened`."""
        char = self._peek()
        is_opened = char in set(opened) and not _LIST_OF_NUMBERS.match(self._buffer, self._at)
        value = _TOO_LARGE if is_opened else self._value(may_open=char in ("[", "{"))
        if value is _TOO_LARGE:
            yield from self._elements(key) if char == "[" else self._members()
        elif is_element and (isinstance(value, dict) or not key):
            yield value
        elif is_element or isinstance(value, (str, list, dict)) or may_be_question(key):
            yield Member(key, value)

    def _elements(self, key: str) -> Iterator[Any]:
        for _ in self._parts("]"):
            yield from self._records(key, opened="", is_element=True)

    def _members(self) -> Iterator[Any]:
        for _ in self._parts("}"):
            if self._peek() != '"':
                raise self._invalid("Expecting a key", self._at)
            key = self._value(may_open=False)
            self._expect(":")
            yield from self._records(key, "" if may_be_question(key) else "[", is_element=False)

    def _parts(self, closing: str) -> Iterator[None]:
        """Pause before each element or member, for the caller to read it."""
        self._at += 1
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _value(self, *, may_open: bool) -> Any:
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                pending, place = len(self._buffer) - self._at, error.pos
                if may_open and pending > LARGEST_RECORD:
                    return _TOO_LARGE
                if pending > LONGEST_LINE or not self._read_more():
                    raise self._invalid(error.msg, place) from error
            else:
                if end + _LOOKAHEAD < len(self._buffer) or not self._read_more():
                    self._at = end
                    return value

    def _peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            self._at += len(_SPACE.match(self._buffer, self._at)[0])  # type: ignore[index]
            if self._at + _LOOKAHEAD < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _expect(self, char: str) -> None:
        if self._peek() != char:
            raise self._invalid(f"Expecting {char!r}", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        """Double the unread text, so that a long value is not decoded over and over."""
        if more := self._text.read(max(READ_CHARS, len(self._buffer) - self._at)):
            self._chars_before += self._at
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _invalid(self, message: str, place: int) -> ValueError:
        line = self._lines_before + self._buffer.count("\n", 0, place) + 1
        return ValueError(f"line {line} is not valid JSON: {message}")
