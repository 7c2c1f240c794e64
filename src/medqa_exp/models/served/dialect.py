"""The fields of a request, in the form that this server takes. Its refusals teach that form."""

import re
from collections.abc import Mapping
from typing import Any

from medqa_exp.prompts import ReplyRequest

Switch = dict[str, Any]  # the fields that turn thinking off
CHAT, PLAIN = "/chat/completions", "/completions"
# The first is sent at once. The others are tried if the model still thinks.
SWITCHES: tuple[Switch, ...] = (
    # vLLM, SGLang, llama.cpp
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"reasoning_effort": "none"},  # OpenAI, Gemini, Ollama
    {"thinking": {"type": "disabled"}},  # DeepSeek, Kimi, Zhipu
    {"enable_thinking": False},  # DashScope
    {"reasoning": {"enabled": False}},  # OpenRouter
)
_ABOUT_THINKING = {"reasoning_effort", "thinking", "enable_thinking", "reasoning"}
_OPTIONAL = ("max_tokens", "temperature", "seed", "stream_options")
_NOT_TAKEN = re.compile(
    r"unsupported|not support|n't support|unknown|unrecogni[sz]ed|not (permitted|allowed)"
    r"|deprecated|instead|unexpected|only [\d.]+ is (allowed|supported)",
    re.IGNORECASE,
)


class Dialect:
    def __init__(self, model: str, extra_body: Mapping[str, Any]) -> None:
        self._model, self._extra_body = model, extra_body
        self._refused: set[str] = set()
        self._streams = False
        kwargs = extra_body.get("chat_template_kwargs")
        users = {*extra_body, *(kwargs if isinstance(kwargs, dict) else ())}
        self._user_decides = bool(users & _ABOUT_THINKING)
        self.switch, *self.untried = SWITCHES

    def turns_thinking_off(self, request: ReplyRequest) -> bool:
        return request.chat and not request.thinks and not self._user_decides

    def body(self, **fields: Any) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value is not None}
        body = {"model": self._model, **given, **self._extra_body}
        for name in given.keys() & self._extra_body.keys():
            if isinstance(given[name], dict) and isinstance(body[name], dict):
                body[name] = given[name] | body[name]
        return body

    def asking(
        self, request: ReplyRequest, switch: Switch | None = None
    ) -> tuple[str, dict[str, Any]]:
        """The path and the body that ask for a reply."""
        fields: dict[str, Any] = {"temperature": request.temperature, "seed": request.seed}
        if self._streams:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        fields = {name: x for name, x in fields.items() if name not in self._refused}
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        fields[limit] = request.max_new_tokens
        if not request.chat:
            return PLAIN, self.body(
                prompt=request.plain_text(), stop=[*request.stop] or None, **fields
            )
        if self.turns_thinking_off(request):
            fields |= self.switch if switch is None else switch
        messages = [{"role": role, "content": text} for role, text in request.messages]
        return CHAT, self.body(messages=messages, **fields)

    def learn(self, body: Mapping[str, Any], said: str) -> bool:
        """Whether the server's refusal of this body has shown what to send in its place."""
        named = {x for x in _OPTIONAL if x in said and x in body and x not in self._extra_body}
        if "messages" not in body:  # that endpoint would ignore max_completion_tokens
            named &= {"stream_options"}
        if named and _NOT_TAKEN.search(said):
            self._refused |= named
        elif "stream" not in body and re.search(r"\bstream", said, re.IGNORECASE):
            self._streams = True
        else:
            return False
        return True
