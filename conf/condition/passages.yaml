# Retrieved passages before the question, or at {context} in a template.
name: passages
_target_: medqa_exp.conditions.passages.Passages
file: ??? # item_id, and either a list of passages or a row for each passage, best first
top_k: 5 # null shows all
encoding: null
