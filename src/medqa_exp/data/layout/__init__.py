"""From rows to questions: which field is which, and what the answer key says."""
