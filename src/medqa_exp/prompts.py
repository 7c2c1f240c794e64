"""From a question to the text that a model reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from medqa_exp.config.schema import PromptSettings
from medqa_exp.data.questions import LETTERS, Item, Question

_MARKS = {"letters": tuple(LETTERS), "numbers": tuple(str(n + 1) for n in range(len(LETTERS)))}


@dataclass(frozen=True)
class Request:
    """Continuations to score after one context."""

    context: str
    continuations: tuple[str, ...]
    # (context, continuation) pairs shown first. The earliest go if the window is too short.
    examples: tuple[tuple[str, str], ...] = ()
    chat: bool = False  # wrap the texts as turns of the model's chat template
    system: str | None = None
    item: Item | None = field(default=None, compare=False)  # for messages and saved scores

    def plain_text(self, examples_dropped: int = 0) -> str:
        """The examples and the context, for a model that reads no chat turns."""
        solved = (f"{shown}{reply}\n\n" for shown, reply in self.examples[examples_dropped:])
        return "".join(solved) + self.context


@dataclass(frozen=True)
class ReplyRequest:
    """One reply to generate."""

    item: Item = field(compare=False)  # to look up replies made elsewhere
    text: str
    max_new_tokens: int
    chat: bool = True  # as a user's turn, if the model has a chat template
    system: str | None = None
    thinks: bool = True  # False turns the model's thinking off, where that can be done
    stop: tuple[str, ...] = ()  # without a chat template, texts before which the reply ends
    temperature: float = 0.0
    sample: int = 0
    seed: int | None = None  # of this sample of this text

    @property
    def whole_text(self) -> str:
        return "\n".join(filter(None, [self.system, self.text]))


_ALWAYS_IN_KEY = {"context", "continuations", "examples", "chat", "system"}
_ALWAYS_IN_KEY |= {"text", "max_new_tokens", "thinks", "stop", "temperature", "sample", "seed"}


def key_of(request: Request | ReplyRequest) -> dict[str, Any]:
    """All that decides a model's answer to a request.

    A field that is not listed counts only away from its default, so adding one keeps the cache.
    """
    return {
        one.name: value
        for one in fields(request)
        for value in [getattr(request, one.name)]
        if one.name in _ALWAYS_IN_KEY or (one.compare and value != one.default)
    }


class Prompt(PromptSettings):
    """A prompt format, with the means to fill its templates."""

    @classmethod
    def of(cls, settings: PromptSettings) -> "Prompt":
        return cls(**vars(settings))

    def ask_letters(self, item: Item, examples: Sequence[Question] = ()) -> Request:
        """The question with its marked options, after any solved examples."""
        solved = tuple(
            (
                self._fill(self.letters, shot.item),
                self._each(self.continuation, shot.item)[shot.answer],
            )
            for shot in examples
        )
        context, continuations = self._fill(self.letters, item), self._each(self.continuation, item)
        return Request(context, continuations, solved, self.chat, self.system, item)

    def ask_reply(self, template: str, item: Item, max_new_tokens: int) -> ReplyRequest:
        """The question inside the template `generate` or `cot`."""
        outer, letters = getattr(self, template), self._fill(self.letters, item)
        text = self._fill(outer, item, letters=letters, marks=", ".join(self.marks_of(item)))
        # A base model goes on to invent the next question, which begins as this one did.
        shown = [outer, self.letters] if "{letters}" in outer else [outer]
        openings = (re.split(r"[{}\n]", x)[0][:24].strip() for x in shown)
        stop = tuple(f"\n{opening}" for opening in openings if ":" in opening or " " in opening)
        return ReplyRequest(item, text, max_new_tokens, system=self.system, stop=stop)

    def marks_of(self, item: Item) -> tuple[str, ...]:
        return _MARKS[self.marks][: len(item.options)]

    def ask_cloze(self, item: Item, *, prior: bool = False) -> Request:
        """Each option's text after the question, or with `prior` after no question."""
        context = self._fill(self.cloze_prior if prior else self.cloze, item)
        continuations = tuple(" " + option for option in item.options)
        return Request(context, continuations, item=None if prior else item)

    def pairs(self, item: Item) -> list[str]:
        """A text for each option, with its question."""
        return [self._fill(self.pair, item, option=option) for option in item.options]

    def _fill(self, template: str, item: Item, **more: str) -> str:
        # format() never scans the values that it inserts, so braces in a question stay text.
        options = "\n".join(self._each(self.option, item))
        return template.format(question=item.question, options=options, **more)

    def _each(self, template: str, item: Item) -> tuple[str, ...]:
        marked = zip(self.marks_of(item), item.options, strict=True)
        return tuple(template.format(mark=mark, option=option) for mark, option in marked)
