"""Stage 7: write a scored experiment as a model package for `voiceqa assess`."""
