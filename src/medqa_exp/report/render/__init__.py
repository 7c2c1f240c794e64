"""A report as terminal tables, HTML, Markdown, CSV and JSON."""
