"""Scoring with an encoder-decoder: the encoder reads a context once, for all its continuations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from medqa_exp.base.errors import MedqaError
from medqa_exp.models.hf.scoring import logits
from medqa_exp.models.hf.scoring.batches import each_second
from medqa_exp.models.hf.scoring.engine import Batch, Batches, Engine
from medqa_exp.models.hf.scoring.prefix_tree import PrefixTree


class EncoderDecoder(Engine):
    """An engine whose inputs are contexts alone, and whose targets the decoder writes."""

    @property
    def start_token(self) -> int:
        config = self.network.generation_config
        for token in (config.decoder_start_token_id, config.bos_token_id):
            if isinstance(token, int):
                return token
        raise MedqaError(
            "The model names no token that its decoder starts with. Add decoder_start_token_id to "
            "its generation_config.json."
        )

    def score(self, inputs: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> Batches:
        tree = PrefixTree(inputs, [1] * len(inputs), share=False)
        last, owners = tree.last_nodes()

        def forward(batch: Batch) -> tuple[torch.Tensor, ...]:
            _, contexts = np.unique(last[batch.holds(last)], return_inverse=True)
            return self._read(batch, contexts, [targets[i] for i in owners[batch.holds(last)]])

        for group in each_second(self.walk(tree, forward)):
            yield [
                (int(index), float(values.cpu().double().sum()))
                for batch, found in group
                for index, values in zip(owners[batch.holds(last)], found, strict=True)
            ]

    def encoded(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        output = self.network.get_encoder()(input_ids=tokens, attention_mask=mask)
        return output.last_hidden_state.to(self.device)

    def attending_to(self, states: torch.Tensor, mask: torch.Tensor) -> dict[str, Any]:
        return {"encoder_outputs": (states,), "attention_mask": mask}

    def _read(
        self, batch: Batch, contexts: np.ndarray, targets: list[np.ndarray]
    ) -> tuple[torch.Tensor, ...]:
        """Each target's log-probabilities. A context's letters need only one row between them."""
        lengths = list(map(len, targets))
        width = max(lengths)
        table = np.full((len(targets), 1 + width), self.start_token)
        table[:, 0] = contexts
        for row, target in zip(table, targets, strict=True):
            row[2 : 1 + len(target)] = target[:-1]
        rows, row_of = np.unique(table, axis=0, return_inverse=True)
        places = [row * width + np.arange(n) for row, n in zip(row_of, lengths, strict=True)]
        unique, place_of = np.unique(np.concatenate(places), return_inverse=True)

        mask, context_of = batch.arguments["attention_mask"], self.tensor(rows[:, 0])
        states = self.encoded(batch.arguments["input_ids"], mask)
        arguments = self.attending_to(states[context_of], mask[context_of])
        arguments |= {"decoder_input_ids": self.tensor(rows[:, 1:]), "use_cache": False}
        with logits.unrounded(self.network, wanted := self.tensor(np.concatenate(targets))):
            found = logits.logits_at(self.network, arguments, self.tensor(unique))
        return found.log_softmax(-1)[self.tensor(place_of), wanted].split(lengths)
