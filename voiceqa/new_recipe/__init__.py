"""Generate a recipe: for a user's corpus, for merged corpora, or as a copy of a bundled recipe."""
