# Causal, 135M parameters.
defaults: [hf]
id: HuggingFaceTB/SmolLM2-135M
revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
