"""What is said of the rows: who leads, what matters, and where the errors lie."""
