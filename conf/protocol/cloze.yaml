# The likeliest option text after the question alone.
name: cloze
_target_: medqa_exp.protocols.cloze.Cloze
normalize: chars # or none, tokens, pmi
