"""From the body of a response, whole or streamed, to a completion or to the server's error."""

import json
from dataclasses import dataclass, field
from typing import Any

from medqa_exp.models.served.outcomes import FINISHED, GARBLED, LOST, ending_of

# Where servers and gateways say what is wrong. Other fields may quote the question.
_ERROR_FIELDS = ("error", "message", "msg", "status_msg", "detail", "loc", "param", "type", "code")
_NESTED_FIELDS = ("metadata", "raw", "reason", "error_type", "innererror", "inner_error")


@dataclass
class Completion:
    text: str = ""
    thinking: str = ""
    finish_reason: str | None = None
    model: str = ""
    fingerprint: str = ""
    usage: dict[str, int] = field(default_factory=dict)
    logprobs: dict[str, Any] = field(default_factory=dict)
    vectors: list[Any] = field(default_factory=list)  # from /embeddings, in its inputs' order


@dataclass(frozen=True)
class Response:
    """A parsed response. `said` is the server's error, or the completion's reason to finish."""

    status: int
    said: str
    completion: Completion = field(default_factory=Completion)


def parse(status: int, body: bytes, *, is_stream: bool) -> Response:
    if is_stream:
        events = [x[5:].strip() for x in body.splitlines() if x.startswith(b"data:")]
        parts = [_decoded(x) for x in events if x not in (b"[DONE]", b"")]
    else:
        events, parts = [], [_decoded(body)]
    start = body[:2000].decode(errors="replace")
    if not 200 <= status < 300:
        return Response(status, _error_text(parts) or start)
    completion, has_a_choice = Completion(), False
    for part in map(_mapping, parts):
        choices = part.get("choices")
        choice = _mapping(choices[0] if isinstance(choices, list) and choices else None)
        error = part.get("error") or choice.get("error") or _minimax_error(part)
        if error:
            return Response(_status_in(error) or status, _error_text(error))
        _add(completion, part, choice)
        has_a_choice |= bool(choice or completion.vectors)
    has_ended = not is_stream or completion.finish_reason is not None or b"[DONE]" in events
    if not has_ended or (None in parts and start.lstrip().startswith(("{", "data:"))):
        return Response(LOST, "its body broke off")
    if None in parts or not has_a_choice:
        return Response(GARBLED, start)
    has_text = bool(completion.text.strip() or completion.logprobs or completion.vectors)
    return Response(FINISHED, ending_of(completion.finish_reason, has_text=has_text), completion)


def _add(completion: Completion, part: dict[str, Any], choice: dict[str, Any]) -> None:
    message = _mapping(choice.get("message") or choice.get("delta"))
    text, thinking = _texts(message.get("content") or message.get("refusal") or choice.get("text"))
    thought = message.get("reasoning") or message.get("reasoning_content")
    completion.text += text
    completion.thinking += _texts(thought)[0] or thinking
    if reason := choice.get("finish_reason"):
        completion.finish_reason = str(reason)
    completion.model = str(part.get("model") or completion.model)
    completion.fingerprint = str(part.get("system_fingerprint") or completion.fingerprint)
    completion.usage |= {k: x for k, x in _mapping(part.get("usage")).items() if type(x) is int}
    completion.logprobs |= _mapping(choice.get("logprobs"))
    rows = list(map(_mapping, data)) if isinstance(data := part.get("data"), list) else []
    by_index = {row.get("index") or 0: row.get("embedding") for row in rows}  # Gemini omits 0
    if len(rows) == 1 or by_index.keys() == set(range(len(rows))):
        completion.vectors += [by_index[index] for index in sorted(by_index)]


def _texts(content: Any) -> tuple[str, str]:
    """The text and the thinking in a message's content, which Mistral sends as a list of parts."""
    if not isinstance(content, list):
        return str(content or ""), ""
    parts = list(map(_mapping, content))
    thinking = (_texts(part.get("thinking"))[0] for part in parts)
    return "".join(str(part.get("text") or "") for part in parts), "".join(thinking)


def _error_text(error: Any) -> str:
    if isinstance(error, list):
        return " ".join(filter(None, map(_error_text, error)))
    if not isinstance(error, dict):
        return str(error or "")
    if error.get("code"):
        error = error | {"code": f"(code {error['code']})"}
    parts = [error.get(name) for name in (*_ERROR_FIELDS, *_NESTED_FIELDS)]
    if "flagged_input" in error:  # OpenRouter
        parts.append("(the input was flagged)")
    return _error_text(parts)


def _minimax_error(part: dict[str, Any]) -> Any:
    status = _mapping(part.get("base_resp"))
    return status if status.get("status_code") else None


def _status_in(error: Any) -> int | None:
    """A gateway that has already answered 200 gives the real status as the error's code."""
    code = str(_mapping(error).get("code"))
    return int(code) if code.isdecimal() and 400 <= int(code[:4]) < 600 else None


def _decoded(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
