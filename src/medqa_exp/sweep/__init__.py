"""Checking a grid, launching it and collecting what it left. With config/, the only Hydra."""
