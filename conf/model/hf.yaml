# Any hub id, checkpoint folder or LoRA adapter: model=hf model.id=ORG/NAME
id: ???
