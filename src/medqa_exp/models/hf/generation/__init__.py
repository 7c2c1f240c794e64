"""From a prompt's tokens to a reply."""
