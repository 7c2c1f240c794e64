"""Questions: where they come from, how files are read, and which ones a run uses."""
