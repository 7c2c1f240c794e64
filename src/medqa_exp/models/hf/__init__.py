"""The Hugging Face back end: the only home of torch, transformers and peft."""
