"""A model behind any OpenAI-compatible server."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeVar

from medqa_exp.base.errors import MedqaError, Unsupported, expect, redact
from medqa_exp.base.ordering import first_few
from medqa_exp.config.keys import ADDRESS, RUNNING
from medqa_exp.config.schema import USUAL_KEY
from medqa_exp.config.variables import refuse_password
from medqa_exp.data.questions import Item
from medqa_exp.models.capabilities import EMBED, SCORE, Embedding, Likelihoods, ModelInfo, Reply
from medqa_exp.models.served import echo, shortening
from medqa_exp.models.served.credentials import Credentials
from medqa_exp.models.served.dialect import PLAIN, Dialect
from medqa_exp.models.served.outcomes import (
    FINISH_REASONS,
    FINISHED,
    Fault,
    Outcome,
    ending_of,
    is_too_long,
    meaning_of,
)
from medqa_exp.models.served.replies import Asker, has_thought
from medqa_exp.prompts import ReplyRequest, Request, without_passages

if TYPE_CHECKING:
    from medqa_exp.models.cache import Cache
    from medqa_exp.models.served.client import Server
    from medqa_exp.models.served.responses import Completion

T = TypeVar("T", Reply, Likelihoods)
_OURS = {  # the fields that extra_body cannot set, and what does
    "model": "model.id",
    **dict.fromkeys(("messages", "prompt", "input"), "the prompt"),
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "protocol.max_new_tokens"),
    "temperature": "protocol.temperature",
    "seed": "protocol.seed",
    "n": "protocol.samples",
    **dict.fromkeys(("stream", "echo", "logprobs", "logprob_token_ids"), "the protocol"),
}
_GREETING = ReplyRequest(Item("", "", ()), "Hello.", 16)
_TEXTS_A_REQUEST = 16


@dataclass
class OpenAI:
    """A `Generator`, and a `Scorer` and an `Embedder` where the server allows."""

    id: str = field(metadata=ADDRESS)
    base_url: str = field(metadata=ADDRESS)
    revision: str | None = None
    concurrency: int = field(default=8, metadata=RUNNING)
    timeout: float = field(default=600.0, metadata=RUNNING)
    retries: int = field(default=5, metadata=RUNNING)
    extra_body: dict[str, Any] | None = field(default_factory=dict)
    router: bool = field(default=False, metadata=RUNNING)
    api_key_variable: str | None = field(default=USUAL_KEY, metadata=RUNNING)
    header_variables: dict[str, Any] | None = field(default_factory=dict, metadata=RUNNING)

    def __post_init__(self) -> None:
        self.base_url, body = self.base_url.rstrip("/"), self.extra_body or {}
        refuse_password("model.base_url", self.base_url)  # it may have come from a variable
        is_url = re.fullmatch(r"https?://[^/\s#]+[^\s#]*", self.base_url)
        expect(is_url, "model.base_url", self.base_url, "such as http://localhost:8000/v1")
        expect(0 < self.concurrency <= 1000, "model.concurrency", self.concurrency, "1 to 1000")
        expect(0 < self.timeout <= 86400, "model.timeout", self.timeout, "seconds, up to a day")
        expect(self.retries >= 0, "model.retries", self.retries, "0 or more")
        expect(isinstance(body, dict), "model.extra_body", body, "a mapping, such as {top_p: 0.9}")
        if taken := sorted(body.keys() & _OURS.keys()):
            raise MedqaError(f"model.extra_body cannot set {taken[0]}: {_OURS[taken[0]]} does.")
        self._credentials = Credentials(self.api_key_variable, self.header_variables or {})
        self.tags = {"engine": "server"}
        self._dialect = Dialect(self.id, body)

    def open(self, root: Path, cache: Cache) -> ModelInfo:
        return ModelInfo(
            revision=self.revision or "unpinned",
            source=f"{self.id} at {self.base_url}",
            lacks={EMBED: "a server does not say how it pools. Run the probe on a local model."},
            has_chat_template=True,
            cards=[(self.id, None)] if "/" in self.id else [],  # vLLM and SGLang serve hub ids
            state=["served", self.base_url, self.id, self.revision, self.extra_body or {}],
            reuse="always" if self.revision else "on_resume",  # the name may get new weights
            is_router=self.router,
        )

    def sent_for(self, request: Request | ReplyRequest) -> list[tuple[str, dict[str, Any]]]:
        """The path and the body of each HTTP request."""
        if isinstance(request, ReplyRequest):
            return [self._dialect.asking(request)]
        return [(PLAIN, self._dialect.body(prompt=x, **echo.FIELDS)) for x in echo.prompts(request)]

    def generate(self, requests: Sequence[ReplyRequest]) -> Iterator[dict[int, Reply]]:
        """One request a sample, because some servers ignore `n`."""
        with self._connected() as server:
            work = _fitting(Asker(server, self._dialect).reply)
            yield from server.each(work, requests, self.concurrency)

    def stands(self, reply: Reply, request: ReplyRequest, limit: int) -> bool:
        ending = ending_of(reply.finish_reason, has_text=bool(reply.text.strip()))
        outcome = meaning_of(FINISHED, ending).outcome
        # A reply without `served_as` was cached unchecked, so it is checked now.
        if reply.served_as is None and (
            outcome is Outcome.PASSING
            or reply.finish_reason != FINISH_REASONS.get(outcome, reply.finish_reason)
            or (self._dialect.turns_thinking_off(request) and has_thought(reply))
            or shortening.may_be_shortened(request.whole_text, reply.prompt_tokens)
        ):
            return False
        has_ended = reply.finish_reason is not None and outcome is not Outcome.CUT_OFF
        return limit == request.max_new_tokens or (has_ended and (reply.reply_tokens or 0) < limit)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[int, Likelihoods]]:
        from medqa_exp.models.served.letters import LetterScorer

        lacks = f"{self.id} lacks {SCORE}"
        if any(request.chat for request in requests):
            raise Unsupported(f"{lacks} in chat turns: no server scores those. Use another prompt.")
        with self._connected() as server:

            def post(**fields: Any) -> Awaitable[Completion]:
                return server.post(PLAIN, self._dialect.body(**fields))

            scorer = LetterScorer(post, requests)
            try:
                server.call(scorer.likelihoods, echo.TRIAL)
            except (echo.NoEcho, Unsupported, Fault) as error:
                if isinstance(error, Fault):
                    if error.status not in (400, 404, 405, 422, 500, 501):
                        raise
                    self._greet(server, self.id)  # a wrong name or address is no reason to skip
                raise Unsupported(
                    f"{lacks}: in a trial, {self.base_url} did not return a prompt's "
                    "log-probabilities, as vLLM and SGLang do. Use protocol=generate."
                ) from error
            yield from server.each(_fitting(scorer.likelihoods), requests, self.concurrency)
            self.tags["engine_reason"] = scorer.why_echoes

    def embed(self, texts: Sequence[str]) -> Iterator[dict[int, Embedding]]:
        import numpy as np

        async def vectors(start: int) -> list[Embedding]:
            some = list(texts[start : start + _TEXTS_A_REQUEST])
            answer = await server.post("/embeddings", self._dialect.body(input=some))
            with suppress(ValueError, TypeError):
                if (found := np.array(answer.vectors, float)).ndim == 2 and len(found) == len(some):
                    return [Embedding(x, served_as=redact(answer.model)) for x in found]
            raise MedqaError(
                f"{self.base_url} did not give one vector of numbers for each text. Check that "
                "model.id is an embedding model, and that the server pools its tokens."
            )

        starts = range(0, len(texts), _TEXTS_A_REQUEST)
        with self._connected(chats=False) as server:
            for batches in server.each(vectors, starts, self.concurrency):
                yield {starts[n] + i: x for n, some in batches.items() for i, x in enumerate(some)}

    @contextmanager
    def _connected(self, *, chats: bool = True) -> Iterator[Server]:
        from medqa_exp.models.served.client import connect

        headers = self._credentials.headers()
        with connect(self.base_url, headers, self.timeout, self.retries) as server:
            self._check_name(server, self._greet if chats else self._embed_a_greeting)
            yield server

    def _check_name(self, server: Server, greet: Callable[[Server, str], None]) -> None:
        """A list of models may leave out aliases. But llama.cpp's server answers to any name."""
        names = server.call(server.model_names)
        if not names or any(self.id in (x, PurePath(x).name, PurePath(x).stem) for x in names):
            return
        known = f"The server lists {first_few(names, 8)}."
        try:
            greet(server, self.id)
        except Fault as error:
            raise MedqaError(f"{error} {known}") from None
        try:
            greet(server, "no-model-has-this-name")
        except Fault:
            return
        raise MedqaError(
            f"{self.base_url} answers to any name, but has no {self.id}. {known} Set model.id."
        )

    def _greet(self, server: Server, name: str) -> None:
        server.call(partial(Asker(server, self._dialect).send, _GREETING, name=name))

    def _embed_a_greeting(self, server: Server, name: str) -> None:
        body = self._dialect.body(input=[_GREETING.text]) | {"model": name}
        server.call(server.post, "/embeddings", body)


def _fitting(work: Callable[[Any], Awaitable[T]]) -> Callable[[Any], Awaitable[T]]:
    """Drop passages while the server finds a prompt too long. An error names its question."""

    async def fitted(request: Any, dropped: int = 0) -> T:
        try:
            return replace(await work(without_passages(request, dropped)), passages_dropped=dropped)
        except MedqaError as error:
            if request.item is None or isinstance(error, Unsupported):
                raise
            if dropped == len(request.passages) or not is_too_long(error):
                raise MedqaError(f"For {request.item.id}, {error}") from None
        return await fitted(request, dropped + 1)

    return fitted
