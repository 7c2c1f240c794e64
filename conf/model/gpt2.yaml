# Causal, 124M parameters.
defaults: [hf]
id: openai-community/gpt2
revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
