# Causal, 360M parameters, with a chat template.
defaults: [hf]
id: HuggingFaceTB/SmolLM2-360M-Instruct
revision: a10cc1512eabd3dde888204e902eca88bddb4951
