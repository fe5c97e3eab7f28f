"""Kaldi data directories and arks, rating tables, utterances and patient splits."""
