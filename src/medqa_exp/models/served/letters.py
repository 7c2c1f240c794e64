"""Likelihoods of one-token options in one request, where a server returns the tokens asked for.

Echoes take a request for each option and one more. They stay the measure: the first question of
its kind is scored both ways, and the others take one request only if those scores agree.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from medqa_exp.base.errors import redact
from medqa_exp.models.capabilities import Likelihoods
from medqa_exp.models.served import echo
from medqa_exp.models.served.outcomes import Fault
from medqa_exp.models.served.responses import Completion
from medqa_exp.prompts import Request

Post = Callable[..., Awaitable[Completion]]  # takes the fields of a request for plain text
Kind = tuple[str, tuple[str, ...]]
_AS_IDS, _ID = {"return_tokens_as_token_ids": True}, "token_id:"
_FEWEST_OF_A_KIND = 3  # learning the ids costs about one question's echoes
_ROUNDING = 0.25  # how far a server in bfloat16 may move a score from one batch to the next


class LetterScorer:
    def __init__(self, post: Post, requests: Sequence[Request]) -> None:
        self._post, self._counts = post, Counter(map(_kind, requests))
        self._ids: dict[Kind, list[int] | None] = {}
        self._learning: dict[Kind, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.why_echoes = ""  # for options that are one token each

    async def likelihoods(self, request: Request) -> Likelihoods:
        kind = _kind(request)
        if self._counts[kind] >= _FEWEST_OF_A_KIND:
            async with self._learning[kind]:
                if kind not in self._ids:
                    echoed = await self._by_echo(request)
                    self._ids[kind] = await self._ids_that_give(echoed, request)
                    return echoed
        if (ids := self._ids.get(kind)) and (found := await self._by_ids(request, ids)):
            return found
        return await self._by_echo(request)

    async def _by_echo(self, request: Request) -> Likelihoods:
        answers = [await self._post(prompt=x, **echo.FIELDS) for x in echo.prompts(request)]
        return echo.likelihoods(request, answers)

    async def _by_ids(self, request: Request, ids: list[int]) -> Likelihoods | None:
        """None unless every token came back: an older server ignores the field."""
        fields = echo.FIELDS | _AS_IDS | {"echo": None, "logprob_token_ids": ids}
        answer = await self._post(prompt=request.plain_text(), **fields)
        match answer.logprobs.get("top_logprobs"):
            case [dict(given)]:
                values: list[Any] = [given.get(f"{_ID}{x}") for x in ids]
                if all(map(echo.is_log_prob, values)):
                    return Likelihoods(values, [1] * len(ids), served_as=[redact(answer.model)])
        return None

    async def _ids_that_give(self, echoed: Likelihoods, request: Request) -> list[int] | None:
        """The options' tokens, if asking for them gives these scores.

        A server may apply its sampling settings, such as a repetition penalty, to those alone.
        """
        if set(echoed.n_tokens) != {1}:
            return None
        ids, why = [], "the server does not return the tokens that it is asked for"
        with suppress(Fault):  # a strict server refuses the fields
            for prompt in echo.prompts(request)[1:]:
                tokens, _ = echo.echoed(await self._post(prompt=prompt, **echo.FIELDS, **_AS_IDS))
                if not tokens or not (number := str(tokens[-1]).partition(_ID)[2]).isdecimal():
                    break
                ids.append(int(number))
            if len(ids) == len(echoed.n_tokens) and (found := await self._by_ids(request, ids)):
                if np.allclose(found.log_probs, echoed.log_probs, rtol=0, atol=_ROUNDING):
                    return ids
                why = "the server scores the tokens that it is asked for otherwise than a prompt's"
        self.why_echoes = why
        return None


def _kind(request: Request) -> Kind:
    """Requests whose options have the same tokens: those depend on no more than the last line."""
    last_line = request.context[len(request.context.rstrip().rpartition("\n")[0]) :]
    return last_line, request.continuations
