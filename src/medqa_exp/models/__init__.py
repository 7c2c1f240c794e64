"""What a model is to the rest of the program, the cache round it, and the back ends."""
