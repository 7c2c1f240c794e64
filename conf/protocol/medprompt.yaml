# Medprompt (Nori et al. 2023): cot after the nearest examples, with shuffled votes. Add embedder=NAME.
name: medprompt
_target_: medqa_exp.protocols.generate.ChainOfThought
shots: 5
select: nearest
samples: 5
shuffle: true
