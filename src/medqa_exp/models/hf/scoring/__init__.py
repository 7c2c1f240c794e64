"""From tokens to log-probabilities and vectors."""
