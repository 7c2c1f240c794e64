"""The model writes its answer, at once or after reasoning. Several samples vote."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from medqa_exp import reading
from medqa_exp.base.caveats import warn
from medqa_exp.base.digest import digest
from medqa_exp.base.errors import MedqaError, Unsupported, expect
from medqa_exp.conditions.drawing import drawn_order, needs_its_order
from medqa_exp.config import reference
from medqa_exp.config.keys import UNHASHED_AT_DEFAULT
from medqa_exp.data.questions import Item, Question
from medqa_exp.metrics.scored import Scored
from medqa_exp.models.capabilities import GENERATE, Reply, tokens_of
from medqa_exp.models.silence import refuse_silence
from medqa_exp.prompts import Prompt, ReplyRequest
from medqa_exp.protocols.examples import (
    Example,
    refuse_too_few,
    refuse_unfinished,
    solved_in,
    with_shots,
)
from medqa_exp.protocols.judging import judged
from medqa_exp.protocols.nearest import nearest_first
from medqa_exp.protocols.samples import (
    Sample,
    Samples,
    is_silent,
    tallied,
    warn_of_the_server,
    with_opening_tags,
)

if TYPE_CHECKING:
    from medqa_exp.models.cached import CachedModel
    from medqa_exp.reading.judge import Judge

MOST_SAMPLES = 1000
_MANY = 0.05  # of the replies
_A_NUMBER = re.compile(r"\A\W{0,9}\d\d?\b|\b\d\d?\W{0,9}\Z")


@dataclass(frozen=True)
class _Asked:
    """One sample of a question, and how it sees the options."""

    item: Item
    number: int
    order: tuple[int, ...] | None
    marks: tuple[str, ...]


@dataclass(frozen=True)
class Generate:
    max_new_tokens: int = 32
    samples: int = 1
    temperature: float | None = field(default=None, metadata={"follows": ("protocol.samples",)})
    seed: int = reference.SEED
    raw: bool = False
    shots: int = field(default=0, metadata=UNHASHED_AT_DEFAULT)
    select: str = field(default="first", metadata=UNHASHED_AT_DEFAULT)
    shuffle: bool = field(default=False, metadata=UNHASHED_AT_DEFAULT)
    confidence: bool = field(default=False, metadata=UNHASHED_AT_DEFAULT)
    templates: ClassVar[tuple[str, ...]] = ("generate",)
    thinks = False
    capability = GENERATE
    version = reading.VERSION

    def __post_init__(self) -> None:
        tokens, samples, heat = self.max_new_tokens, self.samples, self._temperature
        expect(tokens > 0, "protocol.max_new_tokens", tokens, "1 or more")
        expect(0 < samples <= MOST_SAMPLES, "protocol.samples", samples, f"1 to {MOST_SAMPLES}")
        expect(0 <= heat < math.inf, "protocol.temperature", heat, "0 or more")
        differ = heat or self.shuffle or samples == 1
        expect(differ, "protocol.temperature", heat, "above 0 for samples to differ")
        expect(self.shots >= 0, "protocol.shots", self.shots, "0 or more")
        expect(
            self.select in ("first", "nearest"), "protocol.select", self.select, "first or nearest"
        )

    @property
    def n_train(self) -> int | None:
        return None if self._takes_the_nearest else self.shots

    @property
    def second_models(self) -> tuple[str, ...]:
        return ("judge", "embedder") if self._takes_the_nearest else ("judge",)

    @property
    def _takes_the_nearest(self) -> bool:
        return self.shots > 0 and self.select == "nearest"

    @property
    def _temperature(self) -> float:
        return self._usual_temperature if self.temperature is None else self.temperature

    @property
    def _usual_temperature(self) -> float:
        return 0.0 if self.samples == 1 else 0.7

    @property
    def in_effect(self) -> dict[str, Any]:
        """Its keys, with the temperature spelt out. Greedy decoding draws nothing."""
        keys = vars(self) | {"temperature": self._temperature}
        idle = {"seed": not (self._temperature or self.shuffle), "select": not self.shots}
        return {key: x for key, x in keys.items() if not idle.get(key)}

    def unusual(self, preset: Mapping[str, Any]) -> dict[str, Any]:
        """The keys that its label shows: those that differ from its YAML file's."""
        usual = {one.name: preset.get(one.name, one.default) for one in fields(self)}
        usual["temperature"] = self._usual_temperature
        return {key: x for key, x in self.in_effect.items() if x != usual[key]}

    def inputs(
        self,
        prompt: Prompt,
        item: Item,
        train: Sequence[Question],
        model: CachedModel | None = None,
        embedder: CachedModel | None = None,
    ) -> list[ReplyRequest]:
        """Without the models, placeholders stand for what they would give the examples."""
        self._check_free_answers([item])
        [examples] = self._examples(prompt, [item], train, model, embedder, [])
        orders = (self._order(item, sample) for sample in range(self.samples))
        return [self._request(prompt, item, n, examples, x) for n, x in enumerate(orders)]

    def run(
        self,
        model: CachedModel,
        prompt: Prompt,
        test: Sequence[Item],
        train: Sequence[Question],
        judge: Judge | None = None,
        embedder: CachedModel | None = None,
    ) -> Scored:
        """The models work in turn, so that two local ones are never in memory together."""
        self._check_free_answers(test)
        self._check_saved(model, test)
        is_live, reasoning = model.saved is None, list[Reply]()
        found = self._examples(prompt, test, train, model if is_live else None, embedder, reasoning)
        examples = dict(zip(test, found, strict=True))
        asked = [one for item in test for one in self._samples_of(model, prompt, item)]
        requests = [
            self._request(prompt, x.item, x.number, examples[x.item], x.order) for x in asked
        ]
        replies = _replies(model, prompt, requests)
        shown = [(request.item, one.marks) for request, one in zip(requests, asked, strict=True)]
        reader = Sample.with_confidence if self.confidence else Sample.of
        read = [reader(reply, *seen) for reply, seen in zip(replies, shown, strict=True)]
        metrics = tokens_of(reasoning, "_examples") if reasoning else {}
        if judge:
            read, of_the_judge = judged(judge, read, shown)
            metrics |= of_the_judge
        samples: dict[Item, list[Sample]] = {item: [] for item in test}
        for one, sample in zip(asked, read, strict=True):
            samples[one.item].append(replace(sample, order=one.order))
        warn_of_the_server(samples)
        self._warn(samples, is_live)
        scored = tallied(samples, metrics)
        if not (self.shots and is_live):
            return scored
        return self._with_examples(scored, samples, examples)

    def _with_examples(
        self, scored: Scored, samples: Samples, examples: Mapping[Item, Sequence[Example]]
    ) -> Scored:
        """Note which examples each question had room for."""
        held = set(scored.item_ids or (item.id for item in samples))
        read = [
            [question.item.id for question, _ in examples[item][some[0].reply.examples_dropped :]]
            for item, some in samples.items()
            if item.id in held
        ]
        if self._takes_the_nearest:
            scored = replace(scored, details=scored.details | {"examples": read})
        return with_shots(scored, list(map(len, read)), max(map(len, examples.values())))

    def _order(self, item: Item, sample: int) -> tuple[int, ...] | None:
        if not self.shuffle or needs_its_order(item):
            return None
        return drawn_order(item, self.seed, "vote", sample)

    def _samples_of(self, model: CachedModel, prompt: Prompt, item: Item) -> list[_Asked]:
        """A saved sample may have seen another order, and other marks."""
        marks = prompt.marks_of(item)
        if model.saved is None:
            return [_Asked(item, n, self._order(item, n), marks) for n in range(self.samples)]
        return [
            _Asked(item, n, self._order(item, n) if self.shuffle else x.order, x.marks or marks)
            for n, x in enumerate(model.saved.answers_to(item))
        ]

    def _request(
        self,
        prompt: Prompt,
        item: Item,
        sample: int,
        examples: Sequence[Example] = (),
        order: tuple[int, ...] | None = None,
    ) -> ReplyRequest:
        if order:
            item = item.reordered(order)
        request = prompt.ask_reply(
            self.templates[0], item, self.max_new_tokens, sample, confidence=self.confidence
        )
        seed = int(digest(self.seed, request.text, sample, *request.turns)[:7], 16)  # 31 bits
        return replace(
            request,
            chat=not self.raw,
            thinks=self.thinks,
            temperature=self._temperature,
            sample=sample,
            seed=seed if self._temperature else None,
            examples=tuple((self._asking(prompt, x.item, item), reply) for x, reply in examples),
        )

    def _asking(self, prompt: Prompt, example: Item, item: Item) -> str:
        """An example hides its options if the question does."""
        example = replace(example, without_options=item.without_options)
        return prompt.ask_reply(self.templates[0], example, 1).text

    def _examples(
        self,
        prompt: Prompt,
        test: Sequence[Item],
        train: Sequence[Question],
        model: CachedModel | None,
        embedder: CachedModel | None,
        reasoning: list[Reply],
    ) -> list[list[Example]]:
        """Each item's examples. `reasoning` gets the replies that the model writes for them."""
        refuse_too_few(train, self.shots)

        def solve(some: Sequence[Question]) -> list[str | None]:
            if test[0].without_options:
                return [one.item.options[one.answer] for one in some]
            return self._solutions(model, prompt, some, reasoning)

        if not self._takes_the_nearest:
            return solved_in([iter(train)], self.shots, solve) * len(test)
        if embedder is None:
            unknown = Question(Item("", "[one of the nearest train questions]", ("…",)), 0)
            return [[(unknown, "[its answer]")] * self.shots] * len(test)
        found = solved_in(nearest_first(embedder, test, train), self.shots, solve)
        return [examples[::-1] for examples in found]  # the farthest is the first to be dropped

    def _solutions(
        self,
        model: CachedModel | None,
        prompt: Prompt,
        train: Sequence[Question],
        reasoning: list[Reply],
    ) -> list[str | None]:
        """What the model's turn shows for each of these examples."""
        return [prompt.marks_of(one.item)[one.answer] for one in train]

    def _check_free_answers(self, test: Sequence[Item]) -> None:
        if test[0].without_options and self.shuffle:
            raise Unsupported("No options are shown, so set protocol.shuffle=false.")
        if test[0].without_options and self.thinks and self.shots:
            raise Unsupported(
                "No options are shown, and the examples' reasoning would speak of theirs. Set "
                "protocol.shots=0, or use protocol=generate."
            )

    def _check_saved(self, model: CachedModel, test: Sequence[Item]) -> None:
        if model.saved is None:
            return
        if self.shuffle and not model.saved.says_what_was_shown:
            raise MedqaError(
                f"The file of {model.name} has no item_hash to show which orders its samples saw. "
                "If its letters mean the exam's own options, leave protocol.shuffle out."
            )
        if (most := max(len(model.saved.answers_to(item)) for item in test)) != self.samples:
            found = f"The file of {model.name} has up to {most} replies a question"
            if self.samples > 1:
                raise MedqaError(f"{found}, not protocol.samples={self.samples}: leave that out.")
            warn("all_vote", f"{found}, and all vote. protocol.samples={most} labels the run so.")

    def _warn(self, samples: Samples, is_live: bool) -> None:
        replies = [x for some in samples.values() for x in some]
        many, cut = _MANY * len(replies), [x for x in replies if x.is_cut_off]
        lost = sum(x.reading.no_answer == "cut_off" for x in cut)
        if lost or len(cut) > many:
            found = f"{len(cut)} of {len(replies)} replies were cut off, {lost} before an answer."
            limit, fix = self.max_new_tokens, "Raise protocol.max_new_tokens."
            if all((x.reply.reply_tokens or limit) < limit for x in cut):
                fix = "They filled the window: see model.max_length, or the server's."
            warn("cut_off", f"{found} {fix}" if is_live else found)
        if (vague := sum(x.reading.no_answer == "unreadable" for x in replies)) > many:
            unread = (x.reply.text for x in replies if x.reading.no_answer == "unreadable")
            fix = f"; prompt.{self.templates[0]} sets how the answer is asked for"
            if not is_live:
                are_numbers = 2 * sum(bool(_A_NUMBER.search(text)) for text in unread) > vague
                fix = "; for numbered options, set prompt=numbers" if are_numbers else ""
            warn(
                "unreadable",
                f"{vague} of {len(replies)} replies ended without committing to one option. Read "
                f"replies.jsonl{fix}.",
            )
        given = [x for x in replies if x.vote]
        if self.confidence and (silent := sum(x.confidence is None for x in given)):
            warn("no_confidence", f"{silent} of {len(given)} answers state no confidence.")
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

    @property
    def n_train(self) -> int | None:
        return None if self.shots else 0  # an example that the model gets wrong is passed over

    def _solutions(
        self,
        model: CachedModel | None,
        prompt: Prompt,
        train: Sequence[Question],
        reasoning: list[Reply],
    ) -> list[str | None]:
        """An example's explanation, or else the model's greedy reply if that reaches the key."""
        plain = replace(self, samples=1, temperature=0.0, shuffle=False, confidence=False)
        own = [one for one in train if not one.explanation]
        reasonings: dict[Question, str | None] = dict.fromkeys(own, "[the model's own reasoning]")
        if model and own:
            requests = [plain._request(prompt, one.item, 0) for one in own]
            replies = model.generate(requests, is_silent=partial(_says_nothing, prompt))
            reasoning += replies
            refuse_unfinished(reasoning)
            for one, reply in zip(own, replies, strict=True):
                sample = Sample.of(reply, one.item, prompt.marks_of(one.item))
                is_right = sample.option == one.answer and not sample.is_cut_off
                reasonings[one] = sample.reply.text.strip() if is_right else None
        return [
            reasonings.get(x, f"{x.explanation}\nFinal answer: {prompt.marks_of(x.item)[x.answer]}")
            for x in train
        ]


def _replies(model: CachedModel, prompt: Prompt, requests: Sequence[ReplyRequest]) -> list[Reply]:
    """Saved replies are scored as they are, even if most say nothing."""
    says_nothing = partial(_says_nothing, prompt)
    written = model.generate(requests, is_silent=None if model.saved else says_nothing)
    replies = with_opening_tags(written)
    if replies != written and not model.saved:
        refuse_silence(requests, replies, says_nothing)
    return replies


def _says_nothing(prompt: Prompt, reply: Reply, request: ReplyRequest) -> bool:
    return is_silent(reply, request.item, prompt.marks_of(request.item))
