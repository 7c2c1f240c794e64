"""What a model's card declares about training on the dataset under test."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from medqa_exp.base import hub
from medqa_exp.base.process import silenced
from medqa_exp.config.schema import as_list

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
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
    """A model card's front matter, and its prose."""

    metadata: dict[str, Any]
    text: str

    def names(self, key: str) -> list[str]:
        """What the front matter lists under a key."""
        return [name for name in as_list(self.metadata.get(key)) if isinstance(name, str)]


def training_overlap(
    model_id: str,
    where: Sequence[tuple[str, str | None]],
    names: Sequence[str],
    trained_on: Any,
    root: Path,
) -> Overlap:
    """Look for the dataset's `names` in the cards that `where` lists, and in their bases'."""
    if not names:
        return Overlap("unknown", "the dataset has no name to look for; set dataset.aliases")
    pattern = _name_pattern(names)
    for name in as_list(trained_on):
        if pattern.search(name.rpartition("/")[2]):
            return Overlap("declared", f"the user's model.trained_on lists {name}")

    top, revision = where[0] if where else (model_id, None)
    cards: dict[str, Card | None] = {}
    waiting, doubts = [model for model, _ in where], []
    while waiting and len(cards) < _MOST_CARDS:
        if (model := waiting.pop(0)) in cards:  # base models can form a cycle
            continue
        cards[model] = card = _read_card(model, revision if model == top else None, root)
        if card is None:
            continue
        if found := _judge(model, card, pattern):
            whose = model if model == top else f"base model {model}"
            if found.flag == "declared":
                return Overlap("declared", f"card of {whose}: {found.evidence[:500]}")
            if model != top or trained_on is None:  # the user knows their own checkpoint's data
                doubts.append(f"the card of {whose} leaves it open: {found.evidence[:500]}")
        waiting += card.names("base_model")

    if doubts:
        return Overlap("unknown", doubts[0])
    own = cards.get(top)
    if trained_on is not None:
        evidence = f"the user's model.trained_on does not list {names[0]}, nor does any card"
    elif own is None:
        return Overlap("unknown", f"no card could be read for {top}")
    elif not own.text.strip() and not own.names("datasets"):
        return Overlap("unknown", f"the card of {top} is empty")
    elif _UNFILLED.search(own.text) and not own.names("datasets"):
        return Overlap("unknown", f"the card of {top} is an unfilled template")
    else:
        read = ", ".join(model for model, card in cards.items() if card)
        evidence = f"{names[0]} is not named as training data in the card of {read}"
    if unread := [model for model, card in cards.items() if card is None and model != top]:
        evidence += f"; no card could be read for base model {', '.join(unread)}"
    return Overlap("not_declared", evidence)


def _name_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """Match whole names only: PubMedQA, c-MedQA and MedQuAD are not MedQA."""
    words = (re.findall(r"[^\W_]+", name.rpartition("/")[2]) or [name] for name in names)
    either = "|".join("[-_ ]?".join(map(re.escape, name)) for name in words)
    before = r"(?<![a-z0-9])(?<!pub[-_ ])(?<!web[-_])(?<!\bc[-_])"
    return re.compile(rf"{before}(?:{either})(?![a-z])", re.IGNORECASE)


def _read_card(model: str, revision: str | None, root: Path) -> Card | None:
    folder = hub.local_folder(model, root)
    path = folder / "README.md" if folder else _downloaded(model, revision, hub.period())
    if path is None or not path.is_file():
        return None
    from huggingface_hub import ModelCard

    try:
        with silenced("huggingface_hub"):
            text = path.read_text("utf-8-sig", errors="replace")
            card = ModelCard(text, ignore_metadata_errors=True)
    except Exception:  # front matter that cannot be read may well list the dataset
        return None
    return Card(vars(card.data), _COMMENT.sub("", card.text))


@lru_cache(maxsize=256)
def _downloaded(model: str, revision: str | None, _period: int) -> Path | None:
    try:
        return hub.download(model, "README.md", revision)
    except hub.HubError:
        return hub.cached_file(model, "README.md", revision)


def _judge(model: str, card: Card, pattern: re.Pattern[str]) -> Overlap | None:
    """What one card says, with its line as evidence. None if it gives no cause for doubt."""

    def listed(key: str) -> list[str]:
        return [name for name in card.names(key) if pattern.search(name.rpartition("/")[2])]

    if datasets := listed("datasets"):
        return Overlap("declared", f"datasets: {datasets[0]}")
    if not pattern.search(card.text):
        return next((Overlap("unknown", f"tags: {tag}") for tag in listed("tags")), None)
    # Few cards name the dataset, so only they wait for the Markdown parser and the patterns.
    from medqa_exp.contamination.cards.mentions import Claim, mentions

    lines: dict[Claim, str] = {}
    for claim, line in mentions(card.text, pattern, model):
        lines.setdefault(claim, line)
    if Claim.TRAINED in lines and Claim.DENIED in lines:
        return Overlap("unknown", f"{lines[Claim.TRAINED][:240]} But: {lines[Claim.DENIED]}")
    if Claim.TRAINED in lines:
        return Overlap("declared", lines[Claim.TRAINED])
    if Claim.UNCLEAR in lines and Claim.DENIED not in lines:
        return Overlap("unknown", lines[Claim.UNCLEAR])
    return None
