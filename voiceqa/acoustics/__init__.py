"""Acoustic measures of a voice: frame-level periodicity features, and Praat's measures."""
