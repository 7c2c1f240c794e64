"""A request in a model's own chat template, which is first tried with placeholder turns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.prompts import Request

Turns = list[tuple[str, str]]  # role and content

# For templates that print the date. It is the one that Llama 3.1's has built in.
_TODAY = datetime(2024, 7, 26)
# transformers lets no function into a template, so a macro hides its strftime_now.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(
        f" | replace('%{pad}{code}', '{_TODAY.strftime(f'%{code}').removeprefix(zero)}')"
        for code in "aAbBcdDeFHIjmMpRSTuwxXyYzZ"
        for pad, zero in (("", ""), ("-", "0"))
    )
    + " }}{% endmacro %}\n"
)
_TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]|◁[^▷\s]+▷")
_OPENS_THINKING = re.compile(r"(?!.*(/|end|stop|no))(?=.*(think|thought|reason))", re.IGNORECASE)
_PLACEHOLDER = "Turn{}Text"
_QUESTION, _REPLY = _PLACEHOLDER.format(0), _PLACEHOLDER.format(1)
_takes_parts: dict[str, bool] = {}  # by template
_SETTING = {
    "system": "prompt.system",
    "user": "prompt=chat",
    "assistant": "A chat with examples (protocol.shots) or a challenge",
}


def as_chat(
    tokenizer: Any, request: Request, examples: Sequence[tuple[str, str]]
) -> tuple[str, tuple[str, ...]]:
    """The context and the continuations, which stand where and as the template writes a reply."""
    turns = [("system", request.system)] if request.system is not None else []
    for shown, reply in examples:
        turns += [("user", shown), ("assistant", reply)]
    turns.append(("user", request.context))
    _refuse_lost_turns(tokenizer, [role for role, _ in turns])

    spaces = " " * min(len(x) - len(x.lstrip(" ")) for x in request.continuations)
    if spaces and not examples:  # the user's own spacing, with no example to contradict it
        opening = _reply_opening(tokenizer, "").rstrip(" ") + spaces
    else:
        opening = _reply_opening(tokenizer, spaces)
    text = _render(tokenizer, turns) + opening
    context = text.rstrip(" ")  # most tokenizers join a space to the word after it
    return context, tuple(text[len(context) :] + x[len(spaces) :] for x in request.continuations)


def as_question(tokenizer: Any, turns: Turns, thinks: bool) -> tuple[str, str]:
    """The prompt for a written reply, and the tag of a thinking block that it leaves open."""
    _refuse_lost_turns(tokenizer, [role for role, _ in turns])
    if thinks:
        asked = _render(tokenizer, [("user", _QUESTION)], thinks=True)
        return _render(tokenizer, turns, thinks=True), _open_tag(asked)
    return _render(tokenizer, turns) + _reply_opening(tokenizer, "").rstrip(" "), ""


def end_of_turn(tokenizer: Any) -> str:
    """What the template writes after the last reply."""
    with suppress(Exception):  # there may be no template
        turns = [("user", _QUESTION), ("assistant", _REPLY)]
        return _render(tokenizer, turns).partition(_REPLY)[2].lstrip()
    return ""


def takes_parts(tokenizer: Any) -> bool:
    """Whether a turn must be a list of parts, as in the template of LLaVA's processor."""

    def shows(content: Any) -> bool:
        with suppress(Exception):  # a template can raise anything
            return _QUESTION in _apply(tokenizer, [("user", content)], thinks=False)
        return False

    if (template := tokenizer.get_chat_template()) not in _takes_parts:
        _takes_parts[template] = not shows(_QUESTION) and shows(_parts(_QUESTION))
    return _takes_parts[template]


def _open_tag(asked: str) -> str:
    """The last tag of a generation prompt, if it opens a thinking block."""
    tags = _TAG.findall(asked.rpartition(_QUESTION)[2])
    return tags[-1] if tags and _OPENS_THINKING.match(tags[-1]) else ""


def _reply_opening(tokenizer: Any, spaces: str) -> str:
    """What comes between the generation prompt and a reply that begins with these spaces."""
    question, reply = ("user", _QUESTION), ("assistant", spaces + _REPLY)
    asked = _render(tokenizer, [question])
    if tag := _open_tag(asked):
        if not re.fullmatch(r"[\w:]+", tag[1:-1]):
            raise MedqaError(
                f"The chat template opens a thinking block with {tag}, and how it ends is not "
                "known, so a letter would be scored inside it. Use another prompt."
            )
        closed = f"{tag[0]}/{tag[1:]}"
        return (f"\n{closed}\n\n" if asked.endswith("\n") else closed) + spaces
    with suppress(Exception):  # a template may refuse several turns
        before, found, _ = _render(tokenizer, [question, reply, question]).partition(_REPLY)
        if found and before.startswith(asked):
            return before.removeprefix(asked)
    return spaces


def _refuse_lost_turns(tokenizer: Any, roles: list[str]) -> None:
    try:
        text = _render(tokenizer, [(role, _PLACEHOLDER.format(n)) for n, role in enumerate(roles)])
    except Exception as error:  # a template can raise anything
        if "system" in roles:
            _refuse_lost_turns(tokenizer, roles[1:])  # is that turn the cause?
        role = next(x for x in ("system", "assistant", "user") if x in roles)
        raise MedqaError(
            f"{_SETTING[role]} cannot be used: the model's chat template refuses it "
            f"({explain(error)}). Leave it out for this model."
        ) from error
    lost = {role for n, role in enumerate(roles) if _PLACEHOLDER.format(n) not in text}
    if lost:
        role = next(x for x in ("assistant", "user", "system") if x in lost)
        raise MedqaError(
            f"{_SETTING[role]} would have no effect: the model's chat template drops {role} turns. "
            "Leave it out for this model."
        )


def _render(tokenizer: Any, turns: Turns, *, thinks: bool = False) -> str:
    """With `thinks`, the template decides whether the model thinks, as it does on a server."""
    wrap = _parts if takes_parts(tokenizer) else str
    return _apply(tokenizer, [(role, wrap(text)) for role, text in turns], thinks)


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]


def _apply(tokenizer: Any, turns: list[tuple[str, Any]], thinks: bool) -> str:
    return tokenizer.apply_chat_template(
        [{"role": role, "content": content} for role, content in turns],
        chat_template=_FIXED_CLOCK + tokenizer.get_chat_template(),
        tokenize=False,
        add_generation_prompt=True,
        **({} if thinks else {"enable_thinking": False}),
    )
