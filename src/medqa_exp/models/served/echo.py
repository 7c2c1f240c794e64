"""Likelihoods from a server that echoes a prompt with its tokens' log-probabilities."""

import re
from collections.abc import Sequence
from typing import Any

from medqa_exp.base.errors import MedqaError, Unsupported, redact
from medqa_exp.models.capabilities import Likelihoods, nested_pairs
from medqa_exp.models.served.responses import Completion
from medqa_exp.prompts import Request

# SGLang reads logprobs=0 as none, and not every server takes max_tokens=0.
FIELDS = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
TRIAL = Request("One, two, three,", (" four, five",))
_FLOOR = -9999  # what servers write for a token that they cannot score


class NoEcho(MedqaError):
    """The answer does not hold the prompt's log-probabilities."""


def prompts(request: Request) -> list[str]:
    """The texts to send. The context goes alone too, since SGLang gives no token offsets."""
    return [request.plain_text() + x for x in ("", *request.continuations)]


def likelihoods(request: Request, completions: Sequence[Completion]) -> Likelihoods:
    """Read the likelihoods from the server's answers to `prompts(request)`."""
    if any(x.finish_reason == "content_filter" for x in completions):
        raise NoEcho(
            "the server's filter refused the prompt. protocol=generate counts such refusals."
        )
    context, _ = echoed(completions[0])
    tails, sums = [], []
    for continuation, completion in zip(request.continuations, completions[1:], strict=True):
        tokens, values = echoed(completion)
        tail, values = tokens[len(context) :], values[len(context) :]
        if context and tokens and (tokens[: len(context)] != context or not tail):
            raise Unsupported(
                "One of the server's tokens spans the prompt's end and the option's start, so the "
                "option cannot be scored alone. Use a prompt that ends before a space."
            )
        # A token that is part of a character has no text to compare.
        matches = not continuation.isascii() or _letters("".join(tail)) == _letters(continuation)
        if not (context and matches and all(is_log_prob(x) for x in values)):
            raise NoEcho("the server did not return the log-probabilities of the prompt's tokens.")
        tails.append(tail)
        sums.append(sum(values))
    served_as = [redact(completion.model) for completion in completions]
    return Likelihoods(sums, list(map(len, tails)), nested=nested_pairs(tails), served_as=served_as)


def echoed(completion: Completion) -> tuple[list[str], list[Any]]:
    """The prompt's tokens and values, without the token that was generated after them."""
    logprobs = completion.logprobs
    tokens, values = logprobs.get("tokens") or [], logprobs.get("token_logprobs") or []
    count = len(tokens) - completion.usage.get("completion_tokens", 1)
    if len(tokens) != len(values) or count <= 0:
        return [], []
    return tokens[:count], values[:count]


def is_log_prob(value: Any) -> bool:
    return isinstance(value, int | float) and _FLOOR < value <= 1e-3


def _letters(text: str) -> str:
    return re.sub(r"<0x..>|[^A-Za-z0-9]", "", text)
