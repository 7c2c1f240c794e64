"""Whether a model may have seen the questions in training."""
