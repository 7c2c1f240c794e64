"""Which runs share a component, and what to call it.

A report treats each kind of component as a factor, and its distinct values as levels. Components
that differ only in a seed are one level.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from medqa_exp.base.digest import digest
from medqa_exp.base.ordering import grouped, natural
from medqa_exp.config.keys import Role
from medqa_exp.setup import UNSET, Component, Key, abridged
from medqa_exp.tracking.store import StoredRun

_PLAINEST = ("reference", "zero_shot", "generate", UNSET)  # the default baselines
_LONGEST_SHOWN = 40


@dataclass(frozen=True, eq=False)
class Level:
    """One model, protocol, prompt or other component, and the runs that have it."""

    component: Component  # that of its first run
    keys: dict[str, Key]  # those that decide its scores
    runs: list[StoredRun]
    seeds: tuple[str, ...] = ()  # the keys in which these runs differ
    details: str = ""  # what tells it from its namesakes

    @property
    def name(self) -> str:
        return self.component.label(without=self.seeds)

    @property
    def label(self) -> str:
        return f"{self.name} [{self.details}]" if self.details else self.name

    @property
    def order(self) -> tuple[int, list[str | float]]:
        """A sort key: the plainest first, then by label, with 5 before 10."""
        name = self.component.name
        return _PLAINEST.index(name) if name in _PLAINEST else len(_PLAINEST), natural(self.label)

    @property
    def effects(self) -> dict[str, Key]:
        """Its keys, less the settings whose whole effect another key holds."""
        return {name: key for name, key in self.keys.items() if not key.resolved_as}

    def text_of(self, key: str) -> str | None:
        return self.keys[key].text if key in self.keys else None


def factors_of(runs: Sequence[StoredRun]) -> list[str]:
    """The kinds of component, beside the exam, that any of these runs has."""
    return list(dict.fromkeys(kind for run in runs for kind in run.setup.factors))


def levels_by_run(
    runs: Sequence[StoredRun], factor: str, apart: Collection[str]
) -> dict[str, Level]:
    """Each run's level, by run id. Seeds are pooled, but for those in `apart`."""
    levels = [_level(same, factor) for same in grouped(runs, lambda run: run.setup[factor].which)]
    kin = grouped(levels, lambda level: level.component.label(without=_seeds([level], ())))
    levels = [level for some in kin for level in _pooled(some, factor, apart)]
    namesakes = grouped(levels, lambda level: level.name)
    return {run.id: x for some in namesakes for x in _told_apart(some, factor) for run in x.runs}


def shortened(values: Sequence[str]) -> list[str]:
    """Put templates and other long values on one line, from just before where they differ."""
    texts = [value.replace("\n", "\\n") for value in values]
    if max(map(len, texts)) <= _LONGEST_SHOWN:
        return texts
    given = list(set(texts) - {UNSET})
    start = max(0, len(commonprefix(given)) - 12) if len(given) > 1 else 0
    cut = [text if text == UNSET else _excerpt(text, start) for text in texts]
    return cut if len(set(cut)) == len(set(texts)) else texts


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_SHOWN
    return ("…" if start else "") + text[start:end] + ("…" if text[end:] else "")


def _level(runs: list[StoredRun], factor: str) -> Level:
    """The keys of a component that is known by its name alone differ from file to file."""
    components = [run.setup[factor] for run in runs]
    keys = {name: key for one in components[::-1] for name, key in one.keys.items()}
    deciding = {name: key for name, key in keys.items() if key.role != Role.RUNNING}
    return Level(components[0], deciding if "fingerprint" in components[0].known_by else {}, runs)


def _seeds(levels: Sequence[Level], apart: Collection[str]) -> tuple[str, ...]:
    names = {name for x in levels for name, key in x.keys.items() if key.role == Role.SEED}
    return tuple(sorted(names.difference(apart)))


def _varying(levels: Sequence[Level]) -> dict[str, Key]:
    """A key that a level lacks does not apply to it, and fits any value."""
    keys = {name: key for level in levels for name, key in level.keys.items()}
    return {x: key for x, key in keys.items() if len({y.text_of(x) for y in levels} - {None}) > 1}


def _pooled(levels: list[Level], factor: str, apart: Collection[str]) -> Iterator[Level]:
    """One level for those that differ in seeds alone, if some set-up ran under several of them."""
    seeds = _seeds(levels, apart)
    held = [x for x, key in _varying(levels).items() if x not in seeds and not key.resolved_as]
    for same in grouped(levels, lambda level: tuple(map(level.text_of, held))):
        runs = [run for level in same for run in level.runs]
        others = [kind for kind in factors_of(runs) if kind != factor]
        rests = {tuple(run.setup[kind].which for kind in others) for run in runs}
        draws = {tuple(map(level.text_of, seeds)) for level in same}
        if len(draws) == len(same) > 1 and len(rests) < len(runs):
            keys = {name: key for x in same for name, key in x.keys.items() if name not in seeds}
            yield Level(same[0].component, keys, runs, seeds)
        else:
            yield from same


def _told_apart(namesakes: list[Level], factor: str) -> Iterator[Level]:
    """Show every effect that differs, and then, while that is not enough, ever more."""
    varying, details = _varying(namesakes), [list[str]() for _ in namesakes]
    scopes = [{run.setup[factor].scope for run in level.runs} for level in namesakes]

    def is_ambiguous() -> bool:
        labels = [(scope, *x) for x, some in zip(details, scopes, strict=True) for scope in some]
        return len(set(labels)) < len(labels)

    def show(names: Sequence[str]) -> None:
        for name in names:
            texts = shortened([abridged(x.text_of(name) or UNSET) for x in namesakes])
            for shown, level, text in zip(details, namesakes, texts, strict=True):
                if name in level.keys and not level.keys[name].is_usual:
                    shown.append(f"{name}={text}")

    addresses = [name for level in namesakes for name, key in level.keys.items() if key.locates]
    show([name for name, key in varying.items() if not key.is_hash and not key.resolved_as])
    for names in (
        [name for name, key in varying.items() if key.resolved_as],
        [name for name, key in varying.items() if key.is_hash],
        [name for name in addresses[:1] if name not in varying],
    ):
        if is_ambiguous():
            show(names)
    if is_ambiguous():
        for shown, level in zip(details, namesakes, strict=True):
            shown.append(digest(level.component.which)[:6])
    for shown, level in zip(details, namesakes, strict=True):
        yield replace(level, details=", ".join(shown))
