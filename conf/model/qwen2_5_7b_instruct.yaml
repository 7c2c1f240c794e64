# Causal, 7.6B parameters, with a chat template.
defaults: [hf]
id: Qwen/Qwen2.5-7B-Instruct
revision: a09a35458c702b33eeacc393d103063234e8bc28
