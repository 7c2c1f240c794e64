# The options in another order.
name: shuffled
_target_: medqa_exp.conditions.shuffled.Shuffled
seed: 20261006
