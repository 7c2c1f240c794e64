# Any hub id, checkpoint folder or PEFT adapter. model=ORG/NAME and model=./folder are short for it.
id: ???
revision: null
tokenizer: null # by default, the model's own
base: null # where an adapter's base model is now
max_length: null
device: auto
dtype: auto
trust_remote_code: false
