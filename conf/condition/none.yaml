# The questions as the exam has them.
name: none
_target_: medqa_exp.conditions.plain.Plain
