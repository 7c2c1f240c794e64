"""The model writes its answer, at once or after reasoning. Several samples vote."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

from medqa_exp import reading
from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, expect
from medqa_exp.config import reference
from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import GENERATE, Reply
from medqa_exp.models.silence import refuse_silence
from medqa_exp.prompts import Prompt, ReplyRequest
from medqa_exp.protocols.samples import (
    Sample,
    Samples,
    counts,
    is_silent,
    lines,
    shares,
    warn_of_the_server,
    with_opening_tags,
)

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel

MOST_SAMPLES = 1000
_MANY = 0.05  # of the replies


@dataclass(frozen=True)
class Generate:
    max_new_tokens: int = 32
    samples: int = 1
    temperature: float | None = field(default=None, metadata={"follows": ("protocol.samples",)})
    seed: int = reference.SEED
    raw: bool = False
    templates: ClassVar[tuple[str, ...]] = ("generate",)
    thinks = False
    capability = GENERATE
    n_train = 0
    version = reading.VERSION

    def __post_init__(self) -> None:
        tokens, samples, heat = self.max_new_tokens, self.samples, self._temperature
        expect(tokens > 0, "protocol.max_new_tokens", tokens, "1 or more")
        expect(0 < samples <= MOST_SAMPLES, "protocol.samples", samples, f"1 to {MOST_SAMPLES}")
        expect(0 <= heat < math.inf, "protocol.temperature", heat, "0 or more")
        expect(heat or samples == 1, "protocol.temperature", heat, "above 0 for samples to differ")

    @property
    def _temperature(self) -> float:
        return self._usual_temperature if self.temperature is None else self.temperature

    @property
    def _usual_temperature(self) -> float:
        return 0.0 if self.samples == 1 else 0.7

    @property
    def in_effect(self) -> dict[str, Any]:
        """Its keys, with the temperature spelt out. Greedy decoding has no seed."""
        keys = vars(self) | {"temperature": self._temperature}
        return {key: x for key, x in keys.items() if key != "seed" or self._temperature}

    @property
    def unusual(self) -> dict[str, Any]:
        """The keys that its label shows."""
        usual = {one.name: one.default for one in fields(self)} | {
            "temperature": self._usual_temperature
        }
        return {key: x for key, x in self.in_effect.items() if x != usual[key]}

    def inputs(self, prompt: Prompt, item: Item, train: Sequence[Question]) -> list[ReplyRequest]:
        return list(self._requests(prompt, item, self.samples))

    def run(
        self, model: CachedModel, prompt: Prompt, test: Sequence[Item], train: Sequence[Question]
    ) -> Scored:
        def says_nothing(reply: Reply, request: ReplyRequest) -> bool:
            return is_silent(reply, request.item, prompt.marks_of(request.item))

        wanted = zip(test, self._counts(model, test), strict=True)
        requests = [x for item, count in wanted for x in self._requests(prompt, item, count)]
        is_live = model.archive is None  # an archive's replies are scored as they are
        written = model.generate(requests, is_silent=says_nothing if is_live else None)
        replies = with_opening_tags(written)
        if replies != written and is_live:
            refuse_silence(requests, replies, says_nothing)
        samples: dict[Item, list[Sample]] = {item: [] for item in test}
        for reply, item in zip(replies, (x.item for x in requests), strict=True):
            samples[item].append(Sample.of(reply, item, prompt.marks_of(item)))
        warn_of_the_server(samples)
        self._warn(samples, is_live)
        votes = [[x.letter for x in some] for some in samples.values()]
        return Scored(
            scores=[shares(item, some) for item, some in samples.items()],
            truncated=[some[0].reply.truncated for some in samples.values()],
            answered=list(map(any, votes)),
            details={"votes": votes} if len(requests) > len(test) else {},
            metrics=counts(samples),
            replies=list(lines(samples)),
        )

    def _requests(self, prompt: Prompt, item: Item, count: int) -> Iterator[ReplyRequest]:
        request = prompt.ask_reply(self.templates[0], item, self.max_new_tokens)
        heat = self._temperature
        request = replace(request, chat=not self.raw, thinks=self.thinks, temperature=heat)
        for sample in range(count):
            seed = int(digest(self.seed, request.text, sample)[:7], 16)  # servers take 31 bits
            yield replace(request, sample=sample, seed=seed if heat else None)

    def _counts(self, model: CachedModel, test: Sequence[Item]) -> list[int]:
        if model.archive is None:
            return [self.samples] * len(test)
        numbers = list(map(model.archive.saved_samples, test))
        if (most := max(numbers)) != self.samples:
            found = f"The file of {model.name} has up to {most} replies a question"
            if self.samples > 1:
                raise MedqaError(f"{found}, not protocol.samples={self.samples}: leave that out.")
            warn("all_vote", f"{found}, and all vote. protocol.samples={most} labels the run so.")
        return numbers

    def _warn(self, samples: Samples, is_live: bool) -> None:
        replies = [x for some in samples.values() for x in some]
        many, cut = _MANY * len(replies), [x for x in replies if x.is_cut_off]
        lost = sum(x.letter is None for x in cut)
        if lost or len(cut) > many:
            found = f"{len(cut)} of {len(replies)} replies were cut off, {lost} before an answer."
            limit, fix = self.max_new_tokens, "Raise protocol.max_new_tokens."
            if all((x.reply.reply_tokens or limit) < limit for x in cut):
                fix = "They filled the window: see model.max_length, or the server's."
            warn("cut_off", f"{found} {fix}" if is_live else found)
        if (vague := sum(x.reading.no_answer == "unreadable" for x in replies)) > many:
            fix = f"prompt.{self.templates[0]} sets how the answer is asked for"
            warn(
                "unreadable",
                f"{vague} of {len(replies)} replies ended without committing to one option. Read "
                f"replies.jsonl; {fix if is_live else 'for numbered options, set prompt=numbers'}.",
            )
        distinct = {(i.id, x.reply.text, x.reply.reasoning) for i, s in samples.items() for x in s}
        if self.samples > 1 and len(distinct) == len(samples) and is_live:
            warn(
                "same_samples",
                "Each question's samples are all the same. Raise protocol.temperature, and check "
                "that a server does not ignore it.",
            )


@dataclass(frozen=True)
class ChainOfThought(Generate):
    max_new_tokens: int = 1024
    templates = ("cot",)
    thinks = True
