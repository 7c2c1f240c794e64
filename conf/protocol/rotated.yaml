# zero_shot under every cyclic shift of the options.
name: rotated
_target_: medqa_exp.protocols.rotated.Rotated
