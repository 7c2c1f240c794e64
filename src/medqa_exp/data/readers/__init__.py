"""From a file to its rows. Nothing here knows what a question is."""
