"""What each outcome of a request means. Only answers and refusals are cached and scored."""

import re
from collections.abc import Container
from enum import Enum, auto
from typing import NamedTuple

from medqa_exp.base.errors import MedqaError


class Outcome(Enum):
    ANSWER = auto()
    CUT_OFF = auto()  # an answer that the limit on tokens has ended
    REFUSAL = auto()  # by a filter: the question has no answer
    PASSING = auto()  # a fault that another try may mend
    SETUP = auto()  # a mistake that only the user can mend


class Meaning(NamedTuple):
    outcome: Outcome
    statuses: Container[int]
    words: str = ""  # a pattern for the server's error, or for its reason to finish
    fix: str = ""


FINISH_REASONS = {Outcome.CUT_OFF: "length", Outcome.REFUSAL: "content_filter"}  # as in `Reply`
FINISHED = 0  # in place of a status: a completion came, and the words are its `finish_reason`
LOST = 1  # no whole response came
GARBLED = 2  # HTTP 200, but neither a completion nor an error
_ANY, _MISTAKE = range(200, 600), (200, 400, 403, 413, 422, 451)
_KEPT = "What arrived is kept:"
_WAIT = f"{_KEPT} lower model.concurrency or wait, and add resume=true."
_PAY = f"The account has no credit. {_KEPT} add credit, and then resume=true."
_SHORTEN = (
    "The prompt and its reply do not fit. Give the server a longer context, and add resume=true; "
    "or lower protocol.max_new_tokens or protocol.shots."
)
_GO_RAW = "For a model without a chat template, set protocol.raw=true."
_CHECK_KEY = "Check the key in OPENAI_API_KEY, or in your model.api_key_variable."
_CHECK_ADDRESS = "Check model.id, and model.base_url, which usually ends in /v1."
_FOLLOW_REDIRECT = "Redirects are not followed: set model.base_url to the final address."
_CHECK_URL = f"Check model.base_url. {_KEPT} add resume=true."
_CHECK_REQUEST = "Check model.id, model.extra_body and protocol.max_new_tokens."
_FILTERED = (
    r"content_filter(?!_)|content.?policy.?violation|content management policy"  # Azure, Kimi
    r"|ResponsibleAIPolicyViolation|prohibited_content|\binvalid_prompt\b|(bio|cyber)_policy"
    r"|(was|is|been) flagged|requires moderation|request blocked:"  # OpenRouter
    r"|data_?inspection_?failed|content exists risk|violates usage guidelines"  # DeepSeek, xAI
    r"|new_sensitive|code 1301\b"  # MiniMax, Zhipu
)
_FILTERED_REPLY = r"filter|refusal|safety|sensitive|guardrail|prohibited|recitation|blocklist"
_NO_CREDIT = (
    r"insufficient[_ ](quota|balance|credit)|credit.balance|exceeded_current_quota|arrearage"
    r"|credits are depleted|(key|usage|spend).limit.exceeded"
)
_TOO_LONG = (
    r"context.(length|window|size)|max_model_len|maximum (prompt|context) length|(is|are) too long"
    r"|token count .{0,20}exceeds|model token limit|range of input length|request too large"
    r"|`inputs` (tokens|must have)|context the overflows"
)

# The first row that fits decides.
TABLE = (
    Meaning(Outcome.CUT_OFF, [FINISHED], r"length|max_tokens|context_window|repetition"),
    Meaning(Outcome.REFUSAL, [FINISHED], _FILTERED_REPLY),
    Meaning(Outcome.ANSWER, [FINISHED], r"^(stop|eos|end_turn)"),
    Meaning(Outcome.PASSING, [FINISHED], r"error|abort|resource|cancel|time.?out|no text", _WAIT),
    Meaning(Outcome.ANSWER, [FINISHED]),
    Meaning(Outcome.PASSING, [LOST], fix=f"{_KEPT} check model.timeout, and add resume=true."),
    Meaning(Outcome.CUT_OFF, _MISTAKE, r"max_(completion_)?tokens.{0,40} was reached"),
    Meaning(Outcome.REFUSAL, _MISTAKE, _FILTERED),
    # Limits by the minute, which DashScope and OpenRouter word like an empty account.
    Meaning(Outcome.PASSING, (402, 429), r"token-limit|allocated quota|in_flight_budget", _WAIT),
    Meaning(Outcome.SETUP, _ANY, _NO_CREDIT, _PAY),
    Meaning(Outcome.SETUP, [402], fix=_PAY),
    Meaning(Outcome.SETUP, (*_MISTAKE, 500), _TOO_LONG, _SHORTEN),
    Meaning(Outcome.SETUP, _ANY, r"chat.template(?!.kwargs)", _GO_RAW),
    Meaning(Outcome.SETUP, (401, 403), fix=_CHECK_KEY),
    Meaning(Outcome.SETUP, (404, 405), fix=_CHECK_ADDRESS),
    Meaning(Outcome.SETUP, range(300, 400), fix=_FOLLOW_REDIRECT),
    Meaning(Outcome.PASSING, (408, 409, 425, 429, *range(500, 600)), fix=_WAIT),
    Meaning(Outcome.PASSING, (GARBLED, *range(200, 300)), fix=_CHECK_URL),
    Meaning(Outcome.SETUP, range(1000), fix=_CHECK_REQUEST),
)


def ending_of(finish_reason: str | None, *, has_text: bool) -> str:
    """How a completion ended, as the text that the `FINISHED` rows of `TABLE` search."""
    return (finish_reason or "missing") + ("" if has_text else ", and it has no text")


def meaning_of(status: int, said: str) -> Meaning:
    fits = (x for x in TABLE if status in x.statuses and re.search(x.words, said, re.IGNORECASE))
    return next(fits)


class Fault(MedqaError):
    """A mistake in the set-up, or a passing fault that the retries did not mend."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status, self.said = status, said


class Shortened(MedqaError):
    """The server has cut a prompt without saying so."""


def is_too_long(error: MedqaError) -> bool:
    """Whether the prompt did not fit the server's window."""
    if isinstance(error, Fault):
        return meaning_of(error.status, error.said).fix is _SHORTEN
    return isinstance(error, Shortened)
