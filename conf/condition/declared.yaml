# For model=saved: your word that the replies were made under a condition of this name.
name: ???
_target_: medqa_exp.conditions.plain.Declared
