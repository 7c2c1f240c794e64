"""From a model's name to its network, on its devices."""
