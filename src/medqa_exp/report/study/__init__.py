"""From stored runs to boards of rows."""
