"""What a model's card declares about training on the dataset under test."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from medqa_exp import hub
from medqa_exp.models.sources import Checkpoint, local_folder
from medqa_exp.settings import as_list

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_NOT_PROSE = re.compile(r"```.*?```|<!--.*?-->", re.DOTALL)
_CUES = re.compile(
    r"(?P<both>training and evaluation data)"  # the heading that transformers' Trainer writes
    r"|\b(?P<denial>not|never|no|without|exclud\w+|decontaminat\w+|held[- ]out"
    r"|remov\w+(?! (?:\w+ ){1,3}from))\b"  # removing duplicates from a dataset is still using it
    r"|(?P<evaluation>\b(?:evaluat|benchmark|accura|scor(?:e|ing)|achiev|result|tested|testing"
    r"|(?:out)?perform(?:s|ance|ing)|leaderboard|citation|[-\w]*shot\b))"
    r"|(?P<training>train|fine[- ]?tun|\btun(?:ed|ing)\b|\bsft\b|\bdistill|\bdatasets? used)",
    re.IGNORECASE,
)
_UNFILLED = re.compile(
    r"on (?:an unknown|the None) dataset|#+ Training Data\s+\[More Information Needed\]",
    re.IGNORECASE,
)
_MOST_CARDS = 20


@dataclass(frozen=True)
class Overlap:
    flag: str  # "declared", "not_declared" or "unknown"
    evidence: str


@dataclass(frozen=True)
class Card:
    metadata: dict[str, Any]
    text: str

    def names(self, key: str) -> list[str]:
        return [name for name in as_list(self.metadata.get(key)) if isinstance(name, str)]


def training_overlap(
    checkpoint: Checkpoint, names: Sequence[str], trained_on: Any, root: Path
) -> Overlap:
    if not names:
        return Overlap("unknown", "the dataset has no name to look for; set dataset.aliases")
    pattern = _name_pattern(names)
    for name in as_list(trained_on):
        if pattern.search(name.rpartition("/")[2]):
            return Overlap("declared", f"the user's model.trained_on lists {name}")

    top = checkpoint.top
    cards: dict[str, Card | None] = {}
    waiting = [top.name, checkpoint.weights.name]
    while waiting and len(cards) < _MOST_CARDS:
        if (model := waiting.pop(0)) in cards:  # base models can form a cycle
            continue
        pinned = model == top.name and top.on_hub
        cards[model] = card = _read_card(model, top.revision if pinned else None, root)
        if card is None:
            continue
        if line := _declaration(card, pattern):
            whose = model if model == top.name else f"base model {model}"
            return Overlap("declared", f"card of {whose}: {line[:500]}")
        waiting += card.names("base_model")

    own = cards[top.name]
    if trained_on is not None:
        finding = f"the user's model.trained_on does not list {names[0]}, nor does any card"
    elif own is None:
        return Overlap("unknown", f"no card could be read for {top.name}")
    elif not own.text.strip() and not own.names("datasets"):
        return Overlap("unknown", f"the card of {top.name} is empty")
    elif _UNFILLED.search(own.text) and not own.names("datasets"):
        return Overlap("unknown", f"the card of {top.name} is an unfilled template")
    else:
        read = ", ".join(model for model, card in cards.items() if card)
        finding = f"{names[0]} is not named as training data in the card of {read}"
    if unread := [model for model, card in cards.items() if card is None and model != top.name]:
        finding += f"; no card could be read for base model {', '.join(unread)}"
    return Overlap("not_declared", finding)


def _name_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """Whole names only: PubMedQA, c-MedQA and MedQuAD are not MedQA."""
    words = (re.findall(r"[^\W_]+", name.rpartition("/")[2]) or [name] for name in names)
    either = "|".join("[-_ ]?".join(map(re.escape, name)) for name in words)
    before = r"(?<![a-z0-9])(?<!pub[-_ ])(?<!web[-_])(?<!\bc[-_])"
    return re.compile(rf"{before}(?:{either})(?![a-z])", re.IGNORECASE)


def _read_card(model: str, revision: str | None, root: Path) -> Card | None:
    path: Path | None
    if folder := local_folder(model, root):
        path = folder / "README.md"
    else:
        try:
            path = hub.download(model, "README.md", revision)
        except hub.HubError:
            path = hub.cached_file(model, "README.md", revision)
    if path is None or not path.is_file():
        return None
    text = path.read_text("utf-8-sig", errors="replace")
    metadata = None
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        try:
            metadata = yaml.safe_load(front[1])
        except yaml.YAMLError:
            return None  # its `datasets` cannot be ruled out
    return Card(metadata if isinstance(metadata, dict) else {}, _NOT_PROSE.sub("", text))


def _declaration(card: Card, pattern: re.Pattern[str]) -> str | None:
    for name in card.names("datasets"):
        if pattern.search(name.rpartition("/")[2]):
            return f"datasets: {name}"
    for sentence, surroundings in _sentences(card.text):
        for mention in pattern.finditer(sentence):
            before, after = _cues(sentence[: mention.start()]), _cues(sentence[mention.end() :])
            # The nearest cue decides: first in the sentence, then in what introduces it.
            if before:
                cues = before[-2:] if before[-2:] == ["denial", "training"] else before[-1:]
            else:
                cues = after[:1] or next(filter(None, map(_cues, surroundings)), [])
            if cues and set(cues) == {"training"}:
                return sentence.strip()
    return None


def _cues(text: str) -> list[str]:
    kinds = (str(cue.lastgroup) for cue in _CUES.finditer(text))
    return ["training" if kind == "both" else kind for kind in kinds]


def _sentences(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each sentence or list item, with its lead-in and its headings, nearest first."""
    headings: dict[int, str] = {}
    lead_in = table_head = ""
    # A line break inside a paragraph is only a space.
    unwrapped = re.sub(r"(?m)^(?![#|])(.*[^:\s])[ \t]*\n[ \t]*(?=[A-Za-z\[(])", r"\1 ", text)
    for line in filter(None, map(str.strip, unwrapped.split("\n"))):
        if heading := re.match(r"#+", line):
            level, lead_in = heading.end(), ""
            headings = {n: title for n, title in headings.items() if n < level} | {level: line}
            continue
        table_head = (table_head or line) if line.startswith("|") else ""
        listed = bool(table_head or re.match(r"([-*+]|\d+\.)\s", line))
        sentences = re.split(r"(?<=[.;!?])\s+(?=\D)", line)
        # The title names the model ("A fine-tuned X"), and says nothing of the text below it.
        sections = [x for n, x in headings.items() if n > 1 or "data" in x.lower() or len(x) < 20]
        around = [table_head, lead_in] if listed else []
        for sentence in sentences:
            yield sentence, [*around, *reversed(sections)]
        if not listed or line.rstrip("*").endswith(":"):
            lead_in = sentences[-1]
