# These words replace the right option's text, and are still the key.
name: none_of_the_others
_target_: medqa_exp.conditions.none_of_the_others.NoneOfTheOthers
text: None of the other answers
