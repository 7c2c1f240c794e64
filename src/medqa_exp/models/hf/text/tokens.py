"""From texts to the token sequences that fit a model's window."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from medqa_exp.base.errors import MedqaError
from medqa_exp.models.capabilities import Likelihoods, nested_pairs
from medqa_exp.models.hf.text.chat import as_chat, as_question, takes_parts
from medqa_exp.prompts import ReplyRequest, Request, without_passages

_TEXTS_AT_ONCE = 256
_REPLY_SHARE = 4  # a long prompt leaves the reply at least a quarter of the window
_ENDING = 160  # the characters of a context that are tokenized again with each continuation
_ENDING_TOKENS = 8  # they stand for the whole context if this many last tokens are the same


@dataclass(frozen=True)
class TokenizedRequest:
    """A request as tokens. Each continuation's targets follow its input's last positions."""

    text: str  # the context, before any cut
    continuations: tuple[str, ...]  # as they follow it
    inputs: list[np.ndarray]
    targets: list[np.ndarray]
    truncated: bool
    examples_dropped: int
    context: np.ndarray  # the tokens that the model reads before the first continuation
    passages_dropped: int = 0

    def likelihoods(self, log_probs: list[float]) -> Likelihoods:
        nested = nested_pairs([x.tolist() for x in self.targets])
        lengths = list(map(len, self.targets))
        found = Likelihoods(log_probs, lengths, self.truncated, self.examples_dropped, nested)
        return replace(found, passages_dropped=self.passages_dropped)


@dataclass(frozen=True)
class TokenizedPrompt:
    text: str  # before any cut
    tokens: np.ndarray
    truncated: bool
    limit: int  # of the reply's tokens
    stop: tuple[str, ...]
    thinking_tag: str  # of a block that the chat template has opened
    examples_dropped: int = 0
    passages_dropped: int = 0


T = TypeVar("T", TokenizedRequest, TokenizedPrompt)


class WindowedTokenizer:
    """A tokenizer that fits what it is given to a window."""

    def __init__(self, tokenizer: Any, window: int | None) -> None:
        self.tokenizer = tokenizer
        self.window = window or sys.maxsize
        tokenizer.truncation_side = "right"
        # What the tokenizer puts before a text. What it puts after has no place in a prompt.
        wrapped, [bare] = tokenizer("a")["input_ids"], self._encode("a")
        self._start = wrapped[: wrapped.index(bare[0])] if bare else []
        self._end = wrapped[len(self._start) + len(bare) :]

    def texts(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, bool]]:
        """Each text's tokens, special ones included, and whether it lost its end."""
        if self.window <= self.tokenizer.num_special_tokens_to_add():
            raise MedqaError(f"model.max_length={self.window} leaves no room for text: raise it.")
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = list(texts[start : start + _TEXTS_AT_ONCE])
            whole = self.tokenizer(some, verbose=False)["input_ids"]
            for text, ids in zip(some, whole, strict=True):
                if truncated := len(ids) > self.window:
                    ids = self.tokenizer(text, truncation=True, max_length=self.window)["input_ids"]
                if not ids:
                    raise MedqaError("A text has no tokens. Check model.tokenizer and the prompt.")
                yield np.array(ids, np.int32), truncated

    def requests(self, requests: Sequence[Request]) -> Iterator[TokenizedRequest]:
        """A long request loses its last passages, its earliest examples, and then its start."""
        for first in range(0, len(requests), _TEXTS_AT_ONCE):
            some = requests[first : first + _TEXTS_AT_ONCE]
            rendered = [self._render(request, 0) for request in some]
            contexts = self._encode(*(text for text, _ in rendered))  # on all cores
            for request, texts, context in zip(some, rendered, contexts, strict=True):
                read = self._tokenized(request.chat, *texts, context, 0)
                yield self._shortened(request) if read.truncated else read

    def _shortened(self, request: Request) -> TokenizedRequest:
        def without(passages: int, examples: int) -> TokenizedRequest:
            texts = self._render(without_passages(request, passages), examples)
            read = self._tokenized(request.chat, *texts, self._encode(texts[0])[0], examples)
            return replace(read, passages_dropped=passages)

        return _longest_that_fits(request, without)

    def request(self, request: Request) -> TokenizedRequest:
        return next(self.requests([request]))

    def prompt(self, text: str, most_new: int, *, chat: bool) -> tuple[np.ndarray, bool, int]:
        """A prompt's tokens, whether it lost its start, and how many the reply may have."""
        start, rest = self._split_start(self._encode(text)[0], chat)
        room = self.window - kept_for_reply(self.window, most_new) - len(start)
        tokens = _cut(start, rest, [], room)
        return tokens, len(rest) > room, min(most_new, self.window - len(tokens))

    def _tokenized(
        self, chat: bool, text: str, continuations: tuple[str, ...], alone: list[int], dropped: int
    ) -> TokenizedRequest:
        inputs, targets, truncated = [], [], False
        for head, tail in self._split(text, alone, continuations):
            start, rest = self._split_start(head, chat)
            # The last token is predicted and never read, so it takes no position.
            room = self.window - (len(tail) - 1) - len(start)
            targets.append(self._target(tail, room))
            inputs.append(_cut(start, rest, tail[:-1], room))
            truncated |= len(rest) > room
        context = inputs[0][: len(inputs[0]) - len(targets[0]) + 1]
        return TokenizedRequest(text, continuations, inputs, targets, truncated, dropped, context)

    def _split_start(self, tokens: list[int], chat: bool) -> tuple[list[int], list[int]]:
        """A text's start token, if it has one, and the rest."""
        if chat and tokens[:1] == [self.tokenizer.bos_token_id]:
            return tokens[:1], tokens[1:]
        # A tokenizer's template writes all that it wants. A processor's leaves this one out.
        return (self._start if not chat or takes_parts(self.tokenizer) else []), tokens

    def _target(self, tokens: list[int], room: int) -> np.ndarray:
        if not tokens:
            raise MedqaError("A prompt or an option has no tokens. Check the prompt's templates.")
        if room < 1:
            raise MedqaError(
                f"An option of {len(tokens)} tokens does not fit the window of {self.window}. "
                "Raise model.max_length, or use a protocol that scores letters."
            )
        return np.array(tokens, np.int32)

    def _render(self, request: Request, dropped: int) -> tuple[str, tuple[str, ...]]:
        if request.chat:
            return as_chat(self.tokenizer, request, request.examples[dropped:])
        return request.plain_text(dropped), request.continuations

    def _split(
        self, context: str, alone: list[int], continuations: Sequence[str]
    ) -> Iterator[tuple[list, list]]:
        """Context and continuation tokens that meet exactly where their texts do."""
        ending, *joined = self._encode(*(context[-_ENDING:] + x for x in ("", *continuations)))
        ends_alike = ending[-_ENDING_TOKENS:] == alone[-_ENDING_TOKENS:]
        if ends_alike and all(_extends(x, ending) for x in joined):
            yield from ((alone, whole[len(ending) :]) for whole in joined)
            return
        joined = self._encode(*(context + text for text in continuations))
        for text, whole in zip(continuations, joined, strict=True):
            if _extends(whole, alone):
                yield alone, whole[len(alone) :]
                continue
            # After a line break, SentencePiece does not invent a space before the text.
            newline, after, tail = self._encode("\n", "\n" + text, text)
            if after[: len(newline)] == newline:
                tail = after[len(newline) :]
            # If a token spans the join, the two sides keep the tokens that they have alone.
            yield (whole[: -len(tail)] if whole[-len(tail) :] == tail else alone), tail

    def _encode(self, *texts: str) -> list[list[int]]:
        return self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]


class EncoderTokenizer(WindowedTokenizer):
    """The tokenizer of an encoder-decoder, whose context and continuation each have a window."""

    def prompt(self, text: str, most_new: int, *, chat: bool) -> tuple[np.ndarray, bool, int]:
        return *self._context(self._encode(text)[0], chat), min(most_new, self.window)

    def _tokenized(
        self, chat: bool, text: str, continuations: tuple[str, ...], alone: list[int], dropped: int
    ) -> TokenizedRequest:
        if spaces := text[len(text.rstrip()) :]:  # they begin the continuation, as in lm-eval
            text, continuations = text.rstrip(), tuple(spaces + x for x in continuations)
            [alone] = self._encode(text)
        context, truncated = self._context(alone, chat)
        targets = [self._target(x, self.window - len(x) + 1) for x in self._encode(*continuations)]
        inputs = [context] * len(targets)
        return TokenizedRequest(text, continuations, inputs, targets, truncated, dropped, context)

    def _context(self, tokens: list[int], chat: bool) -> tuple[np.ndarray, bool]:
        start, rest = self._split_start(tokens, chat)
        end = [] if chat else self._end
        room = self.window - len(start) - len(end)
        return _cut(start, rest, end, room), len(rest) > room


def tokenized_prompts(
    windowed: WindowedTokenizer, requests: Sequence[ReplyRequest]
) -> list[TokenizedPrompt]:
    """Each request's prompt. A question's is tokenized once for all its samples."""

    @cache
    def tokenized(request: ReplyRequest) -> TokenizedPrompt:
        chat = request.chat and bool(windowed.tokenizer.chat_template)

        def without(passages: int, examples: int) -> TokenizedPrompt:
            kept = replace(
                without_passages(request, passages), examples=request.examples[examples:]
            )
            text, tag = kept.plain_text(), ""
            if chat:
                text, tag = as_question(windowed.tokenizer, kept.messages, kept.thinks)
            fitted = windowed.prompt(text, kept.max_new_tokens, chat=chat)
            return TokenizedPrompt(
                text, *fitted, () if chat else kept.stop, tag, examples, passages
            )

        whole = without(0, 0)
        return _longest_that_fits(request, without) if whole.truncated else whole

    return [tokenized(replace(request, sample=0, seed=None)) for request in requests]


def _longest_that_fits(request: Request | ReplyRequest, without: Callable[[int, int], T]) -> T:
    """Drop as few passages as will do, and then as few examples. The question goes last."""
    most = len(request.passages)
    steps = [(passages, 0) for passages in range(most + 1)]
    steps += [(most, examples) for examples in range(1, len(request.examples) + 1)]
    tried = cache(without)
    place = bisect_left(steps[:-1], True, key=lambda step: not tried(*step).truncated)
    return tried(*steps[place])


def kept_for_reply(window: int, most_new: int) -> int:
    """How many positions are kept free for the reply, even if the prompt must lose its start."""
    return min(most_new, max(window // _REPLY_SHARE, 1))


def _cut(start: list[int], rest: list[int], end: list[int], room: int) -> np.ndarray:
    """Cut a text's beginning, but keep its start token."""
    if not (start or rest) or room < 1:
        raise MedqaError("A prompt has no tokens. Check its template and model.max_length.")
    return np.array(start + rest[-room:] + end, np.int32)


def _extends(whole: list[int], beginning: list[int]) -> bool:
    return len(whole) > len(beginning) and whole[: len(beginning)] == beginning
