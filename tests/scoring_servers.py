"""Answers for a scripted server, with the likelihoods of a real network."""

import numpy as np
import torch


def echoing(plain, offsets=True):
    """As vLLM echoes, or without offsets as SGLang does, from a real network."""

    @torch.no_grad()
    def answer(body):
        ids = plain.tokenizer(body["prompt"])["input_ids"]
        log_probs = plain.network(torch.tensor([ids])).logits[0].log_softmax(-1)
        ids.append(log_probs[-1].argmax().item())
        tokens = [plain.tokenizer.decode([x]) for x in ids]
        values = [None, *(log_probs[i, x].item() for i, x in enumerate(ids[1:]))]
        places = np.cumsum([0, *map(len, tokens[:-1])]).tolist() if offsets else [-1] * len(ids)
        logprobs = {"tokens": tokens, "token_logprobs": values, "text_offset": places}
        return {"choices": [{"logprobs": logprobs}], "usage": {"completion_tokens": 1}}

    return answer


def choosing(plain, change=lambda _body, values: values):
    """As vLLM 0.36 answers `return_tokens_as_token_ids` and `logprob_token_ids`."""

    @torch.no_grad()
    def answer(body):
        found, ids = echoing(plain)(body), plain.tokenizer(body["prompt"])["input_ids"]
        log_probs = plain.network(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
        ids.append(log_probs.argmax().item())
        logprobs = found["choices"][0]["logprobs"]
        if body.get("return_tokens_as_token_ids"):
            logprobs["tokens"] = [f"token_id:{x}" for x in ids]
        if not body.get("echo"):
            logprobs |= {name: x[-1:] for name, x in logprobs.items()}
            wanted = [ids[-1], *body["logprob_token_ids"]]
            values = {f"token_id:{x}": log_probs[x].item() for x in wanted}
            logprobs["top_logprobs"] = [change(body, values)]
        return found

    return answer
