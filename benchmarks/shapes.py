"""`shapes.py SHAPE DEVICE DTYPE` saves random weights and GPT-2's tokenizer in ./SHAPE."""

import sys

import torch
import transformers

_LLAMA3 = {"model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 8192}
_LLAMA3 |= {"num_attention_heads": 32, "num_key_value_heads": 8, "rope_theta": 5e5}
SHAPES = {
    "llama3_8b": _LLAMA3
    | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
    "llama3_toy": _LLAMA3 | {"hidden_size": 256, "intermediate_size": 896, "num_hidden_layers": 2},
    # Gemma 3's smallest layers, with a window that most questions pass.
    "gemma3": {"model_type": "gemma3_text", "vocab_size": 50257, "sliding_window": 128}
    | {"hidden_size": 640, "intermediate_size": 2048, "num_hidden_layers": 18}
    | {"num_attention_heads": 4, "num_key_value_heads": 1},
    # GPT-Neo 125M: every other layer has a window of 256, and the engine does not share for it.
    "gpt_neo": {"model_type": "gpt_neo", "hidden_size": 768, "num_layers": 12, "num_heads": 12}
    | {"attention_types": [[["global", "local"], 6]]},
}

if __name__ == "__main__":
    shape, device, dtype = sys.argv[1:]
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.chat_template = "{{ messages[-1].content }}"  # so that no stop text ends a reply
    tokenizer.save_pretrained(shape)
    config = transformers.AutoConfig.for_model(**SHAPES[shape], eos_token_id=tokenizer.eos_token_id)
    torch.manual_seed(0)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    network.save_pretrained(shape, max_shard_size="5GB")  # as Llama 3 is published
