"""The result tables of RESULTS.md and the model card, in Markdown and LaTeX."""
