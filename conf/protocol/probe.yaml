# A logistic head on pooled vectors of question-option pairs.
name: probe
_target_: medqa_exp.protocols.probe.Probe
C: 1.0
standardize: true
