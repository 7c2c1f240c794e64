# A logistic head on pooled vectors of question-option pairs.
name: probe
_target_: medqa_exp.protocols.probe.Probe
C: 1.0 # or cv, to choose it by cross-validation over the train questions
standardize: true
