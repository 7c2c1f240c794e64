"""From a question to the text that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Any

from medqa_exp.data.questions import LETTERS, Item, Question
from medqa_exp.errors import MedqaError
from medqa_exp.models.capabilities import Request

_FIELDS = {
    "letters": ("question", "options"),
    "option": ("mark", "option"),
    "continuation": ("mark", "option"),
    "cloze": ("question", "options"),
    "cloze_prior": (),
    "pair": ("question", "options", "option"),
}
# Without one of these, every option would get the same text.
_NEEDS_ONE_OF = {"continuation": ("mark", "option"), "pair": ("option",)}
_MARKS = {"letters": tuple(LETTERS), "numbers": tuple(str(n + 1) for n in range(len(LETTERS)))}


@dataclass
class Prompt:
    """A prompt format. The defaults are the reference one."""

    name: str | None = None  # by default, the name of its YAML file
    letters: str = "Question: {question}\n{options}\nAnswer:"
    option: str = "{mark}. {option}"
    marks: str = "letters"
    continuation: str = " {mark}"
    cloze: str = "Question: {question}\nAnswer:"
    cloze_prior: str = "Answer:"
    pair: str = "{question}\nAnswer: {option}"
    chat: bool = False
    system: str | None = None
    control: bool = False

    def validate(self) -> None:
        for key, known in _FIELDS.items():
            _check_template(key, getattr(self, key), known)
        if self.marks not in _MARKS:
            raise MedqaError(f"prompt.marks={self.marks!r} is not valid: use letters or numbers.")
        if self.system is not None and not self.chat:
            raise MedqaError("prompt.system is read by a chat template only: add prompt=chat.")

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
        context = self._fill(self.cloze_prior if prior else self.cloze, item)
        return Request(context, tuple(" " + option for option in item.options))

    def pairs(self, item: Item) -> list[str]:
        return [self._fill(self.pair, item, option=option) for option in item.options]

    def _fill(self, template: str, item: Item, **more: str) -> str:
        # format() never scans the values that it inserts, so braces in a question stay text.
        options = "\n".join(self._each(self.option, item))
        return template.format(question=item.question, options=options, **more)

    def _each(self, template: str, item: Item) -> tuple[str, ...]:
        marked = zip(_MARKS[self.marks], item.options, strict=False)
        return tuple(template.format(mark=mark, option=option) for mark, option in marked)


def _check_template(key: str, template: str, known: tuple[str, ...]) -> None:
    listed = ", ".join(f"{{{name}}}" for name in known) or "none"
    hint = f"Known fields: {listed}. Write a literal brace twice."
    try:
        fields = [
            name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            for _, name, spec, conversion in Formatter().parse(template)
            if name is not None
        ]
    except ValueError as error:
        raise MedqaError(f"prompt.{key} is not a valid template: {error}. {hint}") from error
    if unknown := [name for name in fields if name not in known]:
        raise MedqaError(f"prompt.{key} has the unknown field {{{unknown[0]}}}. {hint}")
    if (needed := _NEEDS_ONE_OF.get(key)) and not set(needed) & set(fields):
        raise MedqaError(f"prompt.{key} is the same for every option: add {{{needed[0]}}}.")
