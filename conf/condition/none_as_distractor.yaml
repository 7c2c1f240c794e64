# The control for none_of_the_others: the same words replace a wrong option.
name: none_as_distractor
_target_: medqa_exp.conditions.none_of_the_others.NoneAsDistractor
text: None of the other answers
seed: 20261006
