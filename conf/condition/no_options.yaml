# The question alone. The model answers in its own words, and a judge finds the option: add judge=NAME.
name: no_options
_target_: medqa_exp.conditions.no_options.NoOptions
# These replace the prompt's templates of the same names.
generate: "No options follow, even if the question speaks of them. Reply with your one best answer alone, in a few words.\n\nQuestion: {question}\nAnswer:"
cot: "No options follow, even if the question speaks of them. Reason step by step. Then end with the line \"Final answer: X\", where X is your one best answer in a few words.\n\nQuestion: {question}\nLet's think step by step."
