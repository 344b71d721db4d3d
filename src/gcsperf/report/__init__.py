"""Verdicts for people: in the terminal, in Markdown and in HTML."""
