"""The main command: the entry to Hydra, sweeps, workers and the terminal."""
