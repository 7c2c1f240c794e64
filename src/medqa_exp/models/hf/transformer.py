"""Scoring, embedding and generating with a transformers network, wherever it came from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from medqa_exp.base.caveats import warn
from medqa_exp.base.errors import MedqaError, Unsupported, expect
from medqa_exp.models.capabilities import GENERATE, SCORE, Embedding, Likelihoods, Reply
from medqa_exp.prompts import ReplyRequest, Request

if TYPE_CHECKING:
    import numpy as np

    from medqa_exp.models.hf.scoring.engine import Engine
    from medqa_exp.models.hf.text.tokens import WindowedTokenizer

_WORTH_SHARING = 2  # times the tokens


class Transformer(ABC):
    """A `Scorer`, an `Embedder` and a `Generator`."""

    id: str
    max_length: int | None
    batch_tokens: int | None

    def __post_init__(self) -> None:
        for key, value in (("max_length", self.max_length), ("batch_tokens", self.batch_tokens)):
            expect(value is None or value > 0, f"model.{key}", value, "1 or more")
        self.metrics: dict[str, float] = {"tokens_computed": 0, "seconds_load": 0}
        self.tags: dict[str, str] = {}

    @cached_property
    def windowed(self) -> WindowedTokenizer:
        """The model's tokenizer, fitting texts to its window."""
        from medqa_exp.models.hf.text.tokens import EncoderTokenizer, WindowedTokenizer

        kind = EncoderTokenizer if self._is_encoder_decoder else WindowedTokenizer
        return kind(self._load_tokenizer(), self._window)

    @abstractmethod
    def _load_tokenizer(self) -> Any: ...

    @abstractmethod
    def _engine(self) -> Engine: ...

    def _take_in(self, facts: dict[str, Any]) -> dict[str, Any]:
        """Keep a description's window and kind, and give the fields of `ModelInfo` that follow."""
        window = min(filter(None, [facts["window"], self.max_length]), default=None)
        if self.max_length not in (None, window):
            warn("max_length", f"model.max_length cannot raise the window of {window} tokens.")
        self._window, self._has_head = window, not facts["cannot_score"]
        self._is_encoder_decoder = facts["is_encoder_decoder"]
        lacks = dict.fromkeys((SCORE, GENERATE), _use_the_probe(facts["cannot_score"]))
        return {
            "lacks": {} if self._has_head else lacks,
            "has_chat_template": facts["has_chat_template"],
            "window": window,
            "window_is_lowered": window != facts["window"],
        }

    def score(self, requests: Sequence[Request]) -> Iterator[dict[int, Likelihoods]]:
        tokenized = list(self.windowed.requests(requests))
        inputs = [tokens for one in tokenized for tokens in one.inputs]
        targets = [tokens for one in tokenized for tokens in one.targets]
        places = [(i, j) for i, one in enumerate(tokenized) for j in range(len(one.inputs))]
        sums: list[dict[int, float]] = [{} for _ in tokenized]
        engine = self._engine_for(inputs, targets)
        self._require_causal(engine, SCORE)
        self._note_path(engine, inputs)
        for batch in self._counted(engine, engine.score(inputs, targets)):
            complete = {}
            for index, value in batch:
                i, j = places[index]
                sums[i][j] = value
                if len(sums[i]) == len(tokenized[i].inputs):
                    complete[i] = tokenized[i].likelihoods([x for _, x in sorted(sums[i].items())])
            yield complete

    def embed(self, texts: Sequence[str]) -> Iterator[dict[int, Embedding]]:
        inputs, truncated = zip(*self.windowed.texts(texts), strict=True)
        engine = self._engine_for(inputs)
        self._note_path(engine, inputs)
        for batch in self._counted(engine, engine.embed(inputs)):
            yield {i: Embedding(vector, truncated[i]) for i, vector in batch}

    def generate(self, requests: Sequence[ReplyRequest]) -> Iterator[dict[int, Reply]]:
        from medqa_exp.models.hf.generation.decoding import Decoder
        from medqa_exp.models.hf.generation.replies import Detokenizer
        from medqa_exp.models.hf.scoring.batches import each_second
        from medqa_exp.models.hf.text.tokens import tokenized_prompts

        prompts = tokenized_prompts(self.windowed, requests)
        engine = self._engine_for([prompt.tokens for prompt in prompts])
        self._require_causal(engine, GENERATE)
        detokenizer = Detokenizer(self.windowed.tokenizer, engine.network)
        decoder = Decoder(engine, self.batch_tokens)
        samples = list(map(detokenizer.sample, requests, prompts))
        self.tags |= {"engine": decoder.path.value, "engine_reason": decoder.why_slower}
        self.tags["engine_attention"] = "flash" if decoder.has_flash else "usual"
        sampler = sampler_on(engine.device.type)
        steps = each_second(decoder.complete(samples, self.windowed.window))
        for group in self._counted(engine, steps):
            replies = {i: detokenizer.reply(prompts[i], samples[i]) for i in chain(*group)}
            yield {i: replace(reply, sampler=sampler) for i, reply in replies.items()}

    def stands(self, reply: Reply, request: ReplyRequest, limit: int) -> bool:
        """A reply made under another `limit` holds if it ended, and the prompt still fits."""
        from medqa_exp.models.hf.text.tokens import kept_for_reply

        if limit == request.max_new_tokens:
            return True
        window, prompt = self._window, reply.prompt_tokens or 0
        fits = not window or prompt + kept_for_reply(window, request.max_new_tokens) <= window
        return reply.finish_reason == "stop" and (fits or self._is_encoder_decoder)

    def _require_causal(self, engine: Engine, capability: str) -> None:
        if engine.sees_the_future:
            why = _use_the_probe("no causal model, since its logits depend on later tokens")
            raise Unsupported(f"{self.id} lacks {capability}: {why}")

    def _counted(self, engine: Engine, batches: Iterator[Any]) -> Iterator[Any]:
        before = engine.tokens_computed
        yield from batches
        self.metrics["tokens_computed"] += engine.tokens_computed - before

    def _engine_for(self, inputs: Sequence[np.ndarray], targets: Sequence[Any] = ()) -> Engine:
        """The engine, once it is clear that these tokens are in its vocabulary."""
        engine = self._engine()
        if engine.vocabulary and max(x.max() for x in (*inputs, *targets)) >= engine.vocabulary:
            raise MedqaError(
                f"The tokenizer gives ids beyond the {engine.vocabulary} that {self.id} knows. "
                "Set model.tokenizer to the one that it was trained with."
            )
        for warning in engine.warnings:
            warn("slow_path", warning)
        engine.batch_tokens = self.batch_tokens or engine.usual_batch_tokens
        self.tags = {"device": ", ".join(map(str, engine.devices)), "threads": str(engine.threads)}
        return engine

    def _note_path(self, engine: Engine, inputs: Sequence[np.ndarray]) -> None:
        """Tag the path that these inputs take, and warn if sharing would have saved much."""
        from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree

        reason = engine.why_not_shared(inputs) or ""
        self.tags |= {"engine": "plain" if reason else "shared", "engine_reason": reason}
        self.tags["engine_attention"] = "flash" if engine.flash else "usual"
        if engine.is_causal and engine.never_shared:
            plain, shared = (PrefixTree(inputs, [1] * len(inputs), x).size for x in (False, True))
            if plain >= _WORTH_SHARING * shared:
                cost = f"reads {plain / shared:.1f} times the tokens"
                warn("slow_path", f"The model takes the plain path, which {cost}: {reason}.")


def sampler_on(device: str) -> str:
    return "cpu" if device == "cpu" else "hash"


def _use_the_probe(kind: str) -> str:
    return f"it is {kind}. Use protocol=probe."
