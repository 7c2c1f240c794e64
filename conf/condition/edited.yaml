# Your own version of each question, such as a translation, with its own key.
name: edited
_target_: medqa_exp.conditions.edited.Edited
file: ??? # a question file in any layout, with the exam's ids in item_id
encoding: null
answer_base: null # this key and the next are as under dataset
columns: {}
