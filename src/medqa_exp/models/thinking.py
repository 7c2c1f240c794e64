"""Thinking blocks, in the tags that each model family uses."""

import re

_WORD = r"(?:seed:|mm:)?(?:think|thinking|thought)"
_OPENS = re.compile(
    rf"<{_WORD}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|<unused94>(?:thought)?|<\|channel>(?:thought)?"  # MedGemma, Gemma
    r"|<\|channel\|>analysis<\|message\|>"  # gpt-oss
    r"|\A\s*(?-i:analysis)(?=\w)",  # the same, without its special tokens
    re.IGNORECASE,
)
_CLOSES = re.compile(
    rf"</{_WORD}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>"
    r"|<unused95>|<channel\|>|(?:assistant)?<\|channel\|>final<\|message\|>"
    r"|(?-i:assistantfinal|\Afinal(?=[A-Z*]))"
    r"|## Final Response|\[BEGIN FINAL RESPONSE\]",  # HuatuoGPT, Apriel
    re.IGNORECASE,
)
# gpt-oss on Bedrock. Other models write such tags around their whole reply.
_LEADING = re.compile(r"\A\s*<reasoning>(.*?)</reasoning>(?=\s*\S)", re.DOTALL)


def is_thinking_tag(token: str) -> bool:
    """Whether a special token must stay in the text for `split_thinking` to see the block."""
    is_part_of_a_tag = token in ("<|channel|>", "<|message|>")
    return is_part_of_a_tag or bool(_OPENS.match(token) or _CLOSES.match(token))


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking and the rest. A block may have been opened in the prompt, or never be closed."""
    first, *blocks = _OPENS.split(_LEADING.sub(r"<think>\1</think>", text))
    *thoughts, rest = _CLOSES.split(first)
    for block in blocks:
        parts = _CLOSES.split(block)
        if len(parts) > 1:  # the block is closed, and text follows it
            rest += parts.pop()
        thoughts += parts
    return "\n\n".join(x.strip() for x in thoughts), rest.strip() if thoughts else rest


def begins_inside_thinking(text: str) -> bool:
    """Whether the text closes a block that it has not opened."""
    return bool(_CLOSES.search(_OPENS.split(text, 1)[0]))
