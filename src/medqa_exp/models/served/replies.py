"""Getting one reply from a server, whatever its dialect."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from medqa_exp.base.errors import redact
from medqa_exp.models.capabilities import Reply
from medqa_exp.models.served import shortening
from medqa_exp.models.served.dialect import Dialect, Switch
from medqa_exp.models.served.outcomes import Fault, Shortened
from medqa_exp.models.served.responses import Completion
from medqa_exp.models.thinking import split_thinking
from medqa_exp.prompts import ReplyRequest

if TYPE_CHECKING:
    from medqa_exp.models.served.client import Server

_BAD_FIELD = (400, 422)
_UNSEEN_TOKENS = 64  # beyond one for each byte of the text, they were spent on hidden thinking
_STILL_THINKS = (
    "The model thinks before it answers, and the server took none of the usual ways to turn that "
    "off. If it has one, put it in model.extra_body."
)


def has_thought(reply: Reply) -> bool:
    """Whether the model thought first, in the open or unseen."""
    thought, text = split_thinking(reply.text)
    unseen = (reply.reply_tokens or 0) - len(reply.text.encode(errors="replace"))
    is_spent = unseen > _UNSEEN_TOKENS or (not text and reply.finish_reason == "length")
    return bool(thought or (reply.reasoning or "").strip() or is_spent)


def _may_refuse(fault: Fault, switch: Switch) -> bool:
    """Whether the fault may be a refusal of the switch. Servers word that in too many ways."""
    return any(fault.status in _BAD_FIELD or name in fault.said for name in switch)


class Asker:
    def __init__(self, server: Server, dialect: Dialect) -> None:
        self._server, self._dialect = server, dialect
        self._trying_switches = asyncio.Lock()

    async def reply(self, request: ReplyRequest) -> Reply:
        switch = self._dialect.switch
        reply = await self._ask(request)
        if not (self._dialect.turns_thinking_off(request) and has_thought(reply)):
            return reply
        async with self._trying_switches:  # one question pays for the trials, and the others wait
            is_outdated = self._dialect.switch not in (switch, {})
            if not is_outdated:
                reply = await self._with_another_switch(request) or reply
        if is_outdated:
            reply = await self._ask(request)
        warnings = [*reply.warnings, _STILL_THINKS] if has_thought(reply) else reply.warnings
        return replace(reply, warnings=warnings)

    async def send(
        self, request: ReplyRequest, *, switch: Switch | None = None, name: str | None = None
    ) -> tuple[dict[str, Any], Completion]:
        """The body that the server took, and its answer. By default, with the usual switch."""
        while True:
            usual = self._dialect.switch if self._dialect.turns_thinking_off(request) else {}
            path, body = self._dialect.asking(request, switch)
            try:
                return body, await self._server.post(path, body | ({"model": name} if name else {}))
            except Fault as fault:
                if fault.status in _BAD_FIELD and self._dialect.learn(body, fault.said):
                    continue
                if switch is not None or not _may_refuse(fault, usual):
                    raise
            sent = await self.send(request, switch={}, name=name)
            if self._dialect.switch is usual:
                self._dialect.switch = {}
            return sent

    async def _with_another_switch(self, request: ReplyRequest) -> Reply | None:
        while self._dialect.untried:
            switch = self._dialect.untried.pop(0)
            try:
                reply = await self._ask(request, switch)
            except Fault as fault:
                if _may_refuse(fault, switch):
                    continue
                raise
            if reply.text.strip() and not has_thought(reply):
                self._dialect.switch = switch
                return reply
        return None

    async def _ask(self, request: ReplyRequest, switch: Switch | None = None) -> Reply:
        body, completion = await self.send(request, switch=switch)
        await self._refuse_if_shortened(request, completion, switch)
        wanted = {"temperature": request.temperature, "seed": request.seed}
        return Reply(
            redact(completion.text),
            redact(completion.thinking) or None,
            completion.finish_reason,
            completion.usage.get("prompt_tokens"),
            completion.usage.get("completion_tokens"),
            warnings=[
                f"The server refuses a {name}, so protocol.{name} had no effect."
                for name, value in wanted.items()
                if value is not None and name not in body
            ],
            served_as=redact(completion.model),
        )

    async def _refuse_if_shortened(
        self, request: ReplyRequest, completion: Completion, switch: Switch | None
    ) -> None:
        """A count that looks cut is tested with a longer prompt, and a reply of one token."""
        tokens = completion.usage.get("prompt_tokens", 0)
        is_ollama = "ollama" in completion.fingerprint
        if not shortening.may_be_shortened(request.whole_text, tokens, is_ollama=is_ollama):
            return
        longer = replace(request, text=request.text + shortening.PADDING, max_new_tokens=1)
        try:
            _, trial = await self.send(longer, switch=switch)
        except Fault as fault:
            if fault.status in (400, 413, 422):  # it refuses what is too long
                return
            raise
        if shortening.is_shortened(tokens, trial.usage.get("prompt_tokens")):
            raise Shortened(
                f"{self._server.url} shortened the prompt without saying so: it read {tokens} "
                f"tokens of {len(request.whole_text)} characters, and no more of a longer one. "
                "Give it a longer context: for Ollama, set OLLAMA_CONTEXT_LENGTH where it "
                "starts, or num_ctx in a Modelfile. What arrived is kept: add resume=true."
            )
