"""A cell's warnings: those that any layer logs while it runs, and those that its metrics give."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from medqa_exp.base.errors import masked
from medqa_exp.tracking.result import letter_shares

_ONE_LETTER_SHARE = 0.9


class _Collector(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self.messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        if (message := masked(record.getMessage())) not in self.messages:
            self.messages.append(message)


@contextmanager
def collecting(messages: list[str]) -> Iterator[None]:
    """Add each distinct warning that the package logs to `messages`."""
    logger, collector = logging.getLogger("medqa_exp"), _Collector(messages)
    logger.addHandler(collector)
    try:
        yield
    finally:
        logger.removeHandler(collector)


def one_letter(metrics: Mapping[str, float]) -> str | None:
    """The letter that a run nearly always gives, if there is one."""
    shares = letter_shares(metrics, "predicted")
    return next((x for x in shares if x != "none" and shares[x] >= _ONE_LETTER_SHARE), None)


def caveats(metrics: Mapping[str, float], tags: Mapping[str, str]) -> Iterator[str]:
    """Why a finished run's accuracy may mean less than it seems to."""
    if letter := one_letter(metrics):
        yield (
            f"{metrics[f'predicted_share_{letter}']:.0%} of the predictions are {letter}, so the "
            "accuracy mostly reflects how often that letter is right."
        )
    if metrics["n_truncated"]:
        yield (
            f"{metrics['n_truncated']:.0f} test questions were truncated to the window of "
            f"{tags['window']} tokens, and {metrics['n_ties']:.0f} questions tie."
        )
    if unanswered := metrics.get("n_unanswered"):
        yield f"{unanswered:.0f} test questions got no answer, and count as wrong."
