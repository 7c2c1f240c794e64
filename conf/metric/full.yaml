# The reference metrics, and one function for each further family.
defaults:
  - reference
  - _self_

functions:
  wilson: medqa_exp.metrics.accuracy.wilson
  recall: medqa_exp.metrics.accuracy.recall
  subjects: medqa_exp.metrics.accuracy.by_subject
  chance: medqa_exp.metrics.accuracy.against_chance
  calibration: medqa_exp.metrics.calibration.calibration
