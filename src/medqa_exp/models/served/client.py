"""Talking to a server: requests with a deadline and a limit on size, retries, and many at once."""

from __future__ import annotations

import json
import random
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import count, islice
from typing import Any, TypeVar

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal

from medqa_exp.base.errors import MedqaError, explain, masked
from medqa_exp.models.served.outcomes import (
    FINISH_REASONS,
    FINISHED,
    LOST,
    Fault,
    Outcome,
    meaning_of,
)
from medqa_exp.models.served.responses import Completion, Response, parse

T = TypeVar("T")
U = TypeVar("U")
_SECONDS_TO_CONNECT, _SECONDS_TO_LIST = 4, 8
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 8, 120
_MOST_BYTES, _BYTES_A_TOKEN = 16 * 10**6, 1000  # a stream wraps each token in a JSON object


@contextmanager
def connect(
    base_url: str, headers: Mapping[str, str], timeout: float, retries: int
) -> Iterator[Server]:
    """Requests run on an event loop in a thread of its own, since a notebook has one already."""
    is_https = base_url.startswith("https")
    http = httpx2.AsyncClient(
        # Loading the trusted certificates takes 30 ms. Plain HTTP gets a context that trusts none.
        verify=True if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        headers={**headers, "Content-Type": "application/json"},
        timeout=httpx2.Timeout(None, connect=_SECONDS_TO_CONNECT),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        # A redirect, or a proxy for plain HTTP, would show the questions to another address.
        follow_redirects=False,
        trust_env=is_https,
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(http):
        yield Server(base_url, timeout, retries, http, portal)


@dataclass(frozen=True)
class Server:
    url: str
    timeout: float
    retries: int
    http: httpx2.AsyncClient
    portal: BlockingPortal

    def call(self, work: Callable[..., Awaitable[U]], *arguments: Any) -> U:
        return self.portal.call(work, *arguments)

    def each(
        self, work: Callable[[T], Awaitable[U]], inputs: Sequence[T], most: int
    ) -> Iterator[dict[int, U]]:
        """The answers as they arrive. After a failure, only what is under way is finished.

        An input keeps its turn until its answer has been handed on, so a kill loses `most` at most.
        """
        waiting = enumerate(inputs)
        running: dict[Future[U], int] = {}
        failures: list[BaseException] = []
        while True:
            for place, one in islice(waiting, 0 if failures else most - len(running)):
                running[self.portal.start_task_soon(work, one)] = place
            if not running:
                break
            ended = {running.pop(x): x for x in wait(running, return_when=FIRST_COMPLETED).done}
            failures += filter(None, (x.exception() for x in ended.values()))
            if answers := {place: x.result() for place, x in ended.items() if not x.exception()}:
                yield answers
        if failures:
            raise failures[0]

    async def model_names(self) -> list[str]:
        """The server's models, if it lists them. Asked first, so a wrong address shows at once."""
        try:
            _, body = await self._exchange("/models", None, _SECONDS_TO_LIST, _MOST_BYTES)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise MedqaError(
                f"{self.url} gave no answer ({_quoted(explain(error))}). Check "
                "model.base_url, and that the server is up."
            ) from None
        with suppress(ValueError, TypeError, KeyError):
            return [str(model["id"]) for model in json.loads(body)["data"]]
        return []

    async def post(self, path: str, body: dict[str, Any]) -> Completion:
        """Send a request, with retries. Every cut-off gets one `finish_reason`, as do refusals."""
        tokens = body.get("max_tokens") or body.get("max_completion_tokens", 0)
        if body.get("echo"):
            tokens += len(body["prompt"])
        for tries in count():
            response, headers = await self._try(path, body, _MOST_BYTES + _BYTES_A_TOKEN * tokens)
            meaning = meaning_of(response.status, response.said)
            if meaning.outcome not in (Outcome.PASSING, Outcome.SETUP):
                break
            if meaning.outcome is Outcome.SETUP or tries == self.retries:
                message = f"{self._described(response)}. {meaning.fix}"
                raise Fault(message, response.status, response.said)
            await anyio.sleep(_pause(tries, headers))
        completion = response.completion
        completion.finish_reason = FINISH_REASONS.get(meaning.outcome, completion.finish_reason)
        return completion

    async def _try(
        self, path: str, body: dict[str, Any], most_bytes: int
    ) -> tuple[Response, Mapping[str, str]]:
        try:
            head, content = await self._exchange(path, body, self.timeout, most_bytes)
        except httpx2.HTTPError as error:
            return Response(LOST, explain(error)), {}
        is_stream = "text/event-stream" in head.headers.get("content-type", "")
        return parse(head.status_code, content, is_stream=is_stream), head.headers

    async def _exchange(
        self, path: str, body: dict[str, Any] | None, seconds: float, most_bytes: int
    ) -> tuple[httpx2.Response, bytes]:
        """One request with a deadline and a size limit. httpx2 has neither for a whole body."""
        method, sent = ("POST", json.dumps(body)) if body else ("GET", None)
        content = bytearray()
        with anyio.move_on_after(seconds):
            async with self.http.stream(method, self.url + path, content=sent) as head:
                async for chunk in head.aiter_bytes():
                    content += chunk
                    if len(content) > most_bytes:
                        raise MedqaError(
                            f"{self.url} sent more than {most_bytes / 10**6:.0f} MB, the limit for "
                            "this request. Check model.base_url, and that it heeds max_tokens."
                        )
            return head, bytes(content)
        raise httpx2.ReadTimeout(f"it took more than {seconds:g} s")

    def _described(self, response: Response) -> str:
        said = _quoted(response.said)
        if response.status == LOST:
            return f"{self.url} gave no answer ({said})"
        if response.status == FINISHED:
            return f"{self.url} answered with no completion: its finish_reason is {said}"
        if response.status < 300:  # or GARBLED
            return f"{self.url} answered with no completion: {said}"
        return f"{self.url} answered HTTP {response.status}: {said}"


def _quoted(text: str) -> str:
    return " ".join(masked(text).split())[:300].rstrip(".")


def _pause(tries: int, headers: Mapping[str, str]) -> float:
    """Seconds before the next try: what the server asks for, or else twice the last pause."""
    asked, seconds = headers.get("retry-after", ""), 0.0
    with suppress(ValueError):
        if asked[:1].isalpha():
            seconds = parsedate_to_datetime(asked).timestamp() - time.time()
        else:
            seconds = float(asked)
    usual = min(_FIRST_PAUSE * 2 ** min(tries, 10), _LONGEST_PAUSE) * random.uniform(0.75, 1)
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else usual
