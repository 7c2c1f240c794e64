# zero_shot after solved examples from the front of the train subset.
name: few_shot
_target_: medqa_exp.protocols.few_shot.FewShot
shots: 5
