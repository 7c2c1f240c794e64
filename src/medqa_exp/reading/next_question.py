"""Cutting a reply short where a base model makes up another question, and answers that too."""

import re

from medqa_exp.reading.options import Options
from medqa_exp.reading.outline import Outline
from medqa_exp.reading.paraphrase import stems
from medqa_exp.reading.statements import FINAL, final_line, opening, statement
from medqa_exp.reading.words import pattern

_FLAGS = re.IGNORECASE | re.MULTILINE
_HEADING = pattern(r"(?:^[#\[ ]{0,5}|### ?)<question> ?\d{0,4}[:.\]]\s?(.{0,200})", flags=_FLAGS)
_AWAITS_AN_ANSWER = re.compile(r"(?:\n\(?\w\w?[.)].*){0,25}\n+answer:", _FLAGS)


def without_next_question(text: str, question: str, options: Options) -> str:
    """Cut a plain reply at the place where it starts a question of its own.

    That takes two of three signs: a heading over another question, options that are not ours, and
    an answer before them. A model that reasons also asks itself questions and lists its steps, so
    to hide a reply's only final line takes all three with letters, or the prompt's whole form.
    """
    heading = _heading(text, question)
    listing = _listing(text, options, heading)
    if not (heading or listing):
        return text
    before = text[: min(x.start() for x in (heading, listing) if x)]
    start = Outline.of(before, options, question)
    answer = final_line(start) or statement(start) or opening(start)
    signs = sum(sign is not None for sign in (heading, listing, answer))
    if FINAL.search(text.lower()) and not FINAL.search(before.lower()):
        is_a_prompt = bool(listing and _AWAITS_AN_ANSWER.match(text, listing.end()))
        if not (is_a_prompt or (signs == 3 and options.marks[0] == "a")):
            return text
    return before if signs > 1 else text


def _heading(text: str, question: str) -> re.Match[str] | None:
    headings = list(_HEADING.finditer(text))
    ours = stems(question.lower()) if headings else frozenset()
    return next((x for x in headings if not _is_mostly(x[1], ours)), None)


def _listing(text: str, options: Options, heading: re.Match[str] | None) -> re.Match[str] | None:
    """Find other options, marked like the prompt's, after a question mark or the heading."""
    lines = "".join(rf"\n+\(?{mark}[.)] ?(.+)" for mark in options.marks[:2])
    for found in re.finditer(f"^(.+){lines}", text, _FLAGS):
        is_asked = "?" in found[1] or (heading is not None and heading.start() <= found.start())
        if is_asked and not any(map(_is_mostly, found.groups()[1:], options.stems)):
            return found
    return None


def _is_mostly(text: str, known: frozenset[str]) -> bool:
    shown = stems(text.lower())
    return 2 * len(shown & known) >= max(len(shown), 1)
