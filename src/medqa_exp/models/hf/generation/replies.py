"""From generated tokens to the reply."""

from functools import partial
from typing import Any

from medqa_exp.config.schema import as_list
from medqa_exp.models.capabilities import Reply
from medqa_exp.models.hf.generation.samples import Sample
from medqa_exp.models.hf.text.chat import end_of_turn
from medqa_exp.models.hf.text.tokens import TokenizedPrompt
from medqa_exp.models.thinking import is_thinking_tag
from medqa_exp.prompts import ReplyRequest

# What a generation_config may set to change a reply, with the value that changes nothing.
_NEUTRAL = {"repetition_penalty": 1, "num_beams": 1, "no_repeat_ngram_size": 0, "min_new_tokens": 0}
_NEUTRAL |= dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "bad_words_ids"), 0)
_NEUTRAL |= dict.fromkeys(("min_length", "forced_bos_token_id"), 0)
_NEUTRAL_SAMPLING = {"top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1}


class Detokenizer:
    """Finds where a reply ends, and gives its text. Of the config, only end tokens count."""

    def __init__(self, tokenizer: Any, network: Any) -> None:
        self._decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        self._config = vars(getattr(network, "generation_config", None) or network.config)
        special = {n: x.content for n, x in tokenizer.added_tokens_decoder.items() if x.special}
        closing = end_of_turn(tokenizer)
        self._ends = {n for n, text in special.items() if closing.startswith(text)}
        self._ends |= {tokenizer.eos_token_id, *as_list(self._config.get("eos_token_id"))}
        self._unwritten = self._ends | {n for n, x in special.items() if not is_thinking_tag(x)}

    def sample(self, request: ReplyRequest, prompt: TokenizedPrompt) -> Sample:
        has_ended = partial(self._has_ended, prompt.stop)
        return Sample(prompt.tokens, prompt.limit, request.temperature, request.seed, has_ended)

    def reply(self, prompt: TokenizedPrompt, sample: Sample) -> Reply:
        text = self._decode([token for token in sample.tokens if token not in self._unwritten])
        for stop in prompt.stop:
            text = text.partition(stop)[0]
        return Reply(
            prompt.thinking_tag + text,
            finish_reason=sample.finish_reason,
            prompt_tokens=len(prompt.tokens),
            reply_tokens=len(sample.tokens),
            truncated=prompt.truncated,
            examples_dropped=prompt.examples_dropped,
            passages_dropped=prompt.passages_dropped,
            warnings=self._ignored(_NEUTRAL | (_NEUTRAL_SAMPLING if sample.temperature else {})),
        )

    def _has_ended(self, stop: tuple[str, ...], tokens: list[int]) -> bool:
        tail = self._decode(tokens[-32:]) if stop else ""
        return tokens[-1] in self._ends or any(text in tail for text in stop)

    def _ignored(self, neutral: dict[str, int]) -> list[str]:
        given = {key: self._config.get(key) for key in neutral}
        found = ", ".join(f"{k}={x}"[:60] for k, x in given.items() if x and x != neutral[k])
        text = "is not applied: only the protocol's keys decide the decoding."
        return [f"The model's generation_config ({found}) {text}"] if found else []
