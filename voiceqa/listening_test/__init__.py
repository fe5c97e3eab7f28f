"""Blind listening tests: `create` writes the raters' pages, and `merge` joins their answers."""
