"""From texts to the tokens that a model reads."""
