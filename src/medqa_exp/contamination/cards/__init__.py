"""What a model card's text says of a dataset."""
