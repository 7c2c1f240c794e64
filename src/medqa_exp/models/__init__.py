"""Loading and running models: the only home of torch and transformers."""
