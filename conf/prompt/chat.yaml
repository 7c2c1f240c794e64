# The letters prompt as a user turn of the model's own chat template; the reply is the bare letter.
chat: true
system: null # an optional system text
continuation: "{mark}"
