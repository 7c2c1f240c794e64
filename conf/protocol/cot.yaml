# The model reasons in text, and then gives its answer.
name: cot
_target_: medqa_exp.protocols.generate.ChainOfThought
max_new_tokens: 1024
samples: 1 # several vote
temperature: null # 0 for one sample, else 0.7
seed: 20261006
raw: false # true: plain text, even for a model that has a chat template
shots: 0 # solved examples from the train subset, as earlier turns
select: first # which examples: the first of that subset, or the nearest by the vectors of an embedder
shuffle: false # true: each sample sees its own order of the options
confidence: false # true: it also asks how sure the model is, from 0 to 100
