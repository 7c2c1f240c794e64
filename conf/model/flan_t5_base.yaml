# Encoder-decoder, 248M parameters.
defaults: [hf]
id: google/flan-t5-base
revision: 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2
