# Causal, 8B parameters, with a chat template. Gated: it needs `hf auth login`.
defaults: [hf]
id: meta-llama/Llama-3.1-8B-Instruct
revision: 0e9e39f249a16976918f6564b8830bc894c89659
