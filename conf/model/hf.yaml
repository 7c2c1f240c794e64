# Any hub id, checkpoint folder or PEFT adapter. model=ORG/NAME and model=./folder are short for it.
id: ???
revision: null
tokenizer: null # by default, the model's own
base: null # where an adapter's base model is now
max_length: null
device: auto
dtype: auto # float32, but on a GPU the checkpoint's own from a billion parameters
device_map: null # auto spreads the model over all GPUs, memory and disk
quantization: null # 8bit or 4bit
batch_tokens: null # by default, what suits the device
trust_remote_code: false
