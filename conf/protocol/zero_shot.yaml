# The likeliest letter after the question and its options.
name: zero_shot
_target_: medqa_exp.protocols.zero_shot.ZeroShot
