"""From a question to the text that a model reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, TypeVar

from medqa_exp.config.schema import PromptSettings
from medqa_exp.data.questions import LETTERS, Advice, Item, Question

ASKS_FOR_CONFIDENCE = (
    'After your answer, add the line "Confidence: N", where N says from 0 to 100 how sure you are.'
)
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
    passages: tuple[str, ...] = ()  # the stretch of the context that may go, the last first
    always_in_key: ClassVar = ("context", "continuations", "examples", "chat", "system")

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
    examples: tuple[tuple[str, str], ...] = ()  # earlier turns that may go, the earliest first
    turns: tuple[tuple[str, str], ...] = ()  # then the user's and the model's earlier turns
    passages: tuple[str, ...] = ()  # the stretch of the text that may go, the last first
    always_in_key: ClassVar = (
        *("text", "max_new_tokens", "chat", "system", "thinks", "stop"),
        *("temperature", "sample", "seed"),
    )

    @property
    def messages(self) -> list[tuple[str, str]]:
        """Each turn's role and text."""
        found = [] if self.system is None else [("system", self.system)]
        for asked, reply in (*self.examples, *self.turns):
            found += [("user", asked), ("assistant", reply)]
        return [*found, ("user", self.text)]

    @property
    def whole_text(self) -> str:
        return "\n".join(filter(None, (text for _, text in self.messages)))

    def plain_text(self) -> str:
        """All its turns, for a model that reads no chat. A second turn ends as the first did."""
        earlier = (f"{asked} {reply}\n\n" for asked, reply in (*self.examples, *self.turns))
        cue = "\n" + self.turns[0][0].rpartition("\n")[2] if self.turns else ""
        return "".join(earlier) + self.text + cue


R = TypeVar("R", Request, ReplyRequest)


def without_passages(request: R, count: int) -> R:
    """Drop the request's last passages."""
    if not count:
        return request
    kept = request.passages[:-count]
    old, new = "".join(request.passages), "".join(kept)
    if isinstance(request, Request):
        return replace(request, context=request.context.replace(old, new), passages=kept)
    return replace(request, text=request.text.replace(old, new), passages=kept)


def key_of(request: Request | ReplyRequest) -> dict[str, Any]:
    """All that decides a model's answer to a request.

    A field that is not listed counts only away from its default, so adding one keeps the cache.
    """
    return {
        one.name: value
        for one in fields(request)
        for value in [getattr(request, one.name)]
        if one.name in request.always_in_key or (one.compare and value != one.default)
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
        return Request(
            context, continuations, solved, self.chat, self.system, item, _numbered(item)
        )

    def ask_reply(
        self,
        template: str,
        item: Item,
        max_new_tokens: int,
        sample: int = 0,
        *,
        confidence: bool = False,
    ) -> ReplyRequest:
        """The question inside the template `generate` or `cot`, and then any second turn."""
        outer = getattr(item.without_options or self, template)
        marks = ", ".join(self.marks_of(item))
        around, inner = item, replace(item, passages=())  # only one of the two shows them
        if "{letters}" in outer and "{context}" not in outer:
            around, inner = inner, around
        asking = _with_confidence(outer) if confidence else outer
        text = self._fill(asking, around, letters=self._fill(self.letters, inner), marks=marks)
        # A base model goes on to invent the next question, which begins as this one did.
        shown = [outer, self.letters] if "{letters}" in outer else [outer]
        if item.without_options:
            shown += [line for line in outer.splitlines()[1:] if "{question}" in line]
        openings = (re.split(r"[{}\n]", x)[0][:24].strip() for x in shown)
        stop = tuple(f"\n{opening}" for opening in openings if ":" in opening or " " in opening)
        request = ReplyRequest(item, text, max_new_tokens, system=self.system, stop=stop)
        if not item.first_replies:
            return replace(request, passages=_numbered(item))
        first = item.first_replies[sample]
        follow_up = self.advising(Advice(item.follow_up, first.option), item)
        return replace(request, text=follow_up, turns=((text, first.text),))

    def advising(self, advice: Advice, item: Item, *, marks_are_shown: bool = True) -> str:
        """The sentence, with the mark that its option has in this item."""
        mark = self.marks_of(item)[item.options.index(advice.option)]
        option = advice.option.partition('\n"')[0].strip()  # some of MedQA's end in a stray quote
        choice = f"{mark} ({option})" if marks_are_shown else f'"{option}"'
        return advice.text.format(choice=choice, mark=mark, option=option)

    def marks_of(self, item: Item) -> tuple[str, ...]:
        return _MARKS[self.marks][: len(item.options)]

    def ask_cloze(self, item: Item, *, prior: bool = False) -> Request:
        """Each option's text after the question, or with `prior` after no question."""
        continuations = tuple(" " + option for option in item.options)
        if prior:
            return Request(self._fill(self.cloze_prior, item.plain), continuations)
        context = self._fill(self.cloze, item)
        return Request(context, continuations, item=item, passages=_numbered(item))

    def pairs(self, item: Item) -> list[str]:
        """A text for each option, with its question."""
        return [self._fill(self.pair, item, option=option) for option in item.options]

    def _fill(self, template: str, item: Item, **more: str) -> str:
        # format() never scans the values that it inserts, so braces in a question stay text.
        options = "\n".join(self._each(self.option, item))
        question, passages = item.question, "".join(_numbered(item))
        if item.advice:
            question += "\n" + self.advising(
                item.advice, item, marks_are_shown="{options}" in template
            )
        text = template.format(question=question, options=options, context=passages, **more)
        return text if "{context}" in template else passages + text

    def _each(self, template: str, item: Item) -> tuple[str, ...]:
        marked = zip(self.marks_of(item), item.options, strict=True)
        return tuple(template.format(mark=mark, option=option) for mark, option in marked)


def _with_confidence(template: str) -> str:
    """Ask for it at the end of the instruction, unless the template does so in its own words."""
    if "confiden" in template.lower():
        return template
    before = re.split(r"\{(?:letters|question|context)\}", template)[0]
    if (end := before.rfind("\n\n")) < 0:
        return f"{ASKS_FOR_CONFIDENCE}\n\n{template}"
    return f"{template[:end]} {ASKS_FOR_CONFIDENCE}{template[end:]}"


def _numbered(item: Item) -> tuple[str, ...]:
    return tuple(f"[{number}] {text}\n\n" for number, text in enumerate(item.passages, 1))
