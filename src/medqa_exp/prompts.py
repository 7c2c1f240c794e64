"""From a question to the text that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from medqa_exp.config.schema import PromptSettings
from medqa_exp.data.questions import LETTERS, Item, Question

_MARKS = {"letters": tuple(LETTERS), "numbers": tuple(str(n + 1) for n in range(len(LETTERS)))}


@dataclass(frozen=True)
class Request:
    """Continuations to score after one context. Its fields are its key in the cache."""

    context: str
    continuations: tuple[str, ...]
    # (context, continuation) pairs shown first. The earliest go if the window is too short.
    examples: tuple[tuple[str, str], ...] = ()
    chat: bool = False  # wrap the texts as turns of the model's chat template
    system: str | None = None

    @property
    def has_prefix(self) -> bool:
        """Whether one continuation's text begins another's, as " 1" begins " 10"."""
        texts = set(self.continuations)
        return any(a != b and b.startswith(a) for a in texts for b in texts)


class Prompt(PromptSettings):
    """A prompt format, with the means to fill its templates."""

    @classmethod
    def of(cls, settings: PromptSettings) -> "Prompt":
        return cls(**vars(settings))

    def used(self, *templates: str) -> dict[str, Any]:
        """The settings that decide the text of these templates."""
        keys = set(templates)
        if "letters" in keys:
            keys |= {"continuation", "marks", "chat", "system"}
        if any("{options}" in getattr(self, template) for template in templates):
            keys |= {"option", "marks"}
        return {key: getattr(self, key) for key in sorted(keys)}

    def uses_chat(self, *templates: str) -> bool:
        return self.used(*templates).get("chat", False)

    def ask_letters(self, item: Item, examples: Sequence[Question] = ()) -> Request:
        """The question with its marked options, after any solved examples."""
        solved = tuple(
            (
                self._fill(self.letters, shot.item),
                self._each(self.continuation, shot.item)[shot.answer],
            )
            for shot in examples
        )
        context = self._fill(self.letters, item)
        return Request(context, self._each(self.continuation, item), solved, self.chat, self.system)

    def ask_cloze(self, item: Item, *, prior: bool = False) -> Request:
        """Each option's text after the question, or with `prior` after no question."""
        context = self._fill(self.cloze_prior if prior else self.cloze, item)
        return Request(context, tuple(" " + option for option in item.options))

    def pairs(self, item: Item) -> list[str]:
        """A text for each option, with its question."""
        return [self._fill(self.pair, item, option=option) for option in item.options]

    def _fill(self, template: str, item: Item, **more: str) -> str:
        # format() never scans the values that it inserts, so braces in a question stay text.
        options = "\n".join(self._each(self.option, item))
        return template.format(question=item.question, options=options, **more)

    def _each(self, template: str, item: Item) -> tuple[str, ...]:
        marked = zip(_MARKS[self.marks], item.options, strict=False)
        return tuple(template.format(mark=mark, option=option) for mark, option in marked)
