"""A report as tables of text, and as files. Names come from the store, and stay text in each."""
