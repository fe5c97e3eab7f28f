"""Segmentation: channel selection, VAD, task detection, speaker diarization and chunking.

`pipeline.segment_visit` runs the steps, `config` has their thresholds, and `types` their results.
"""
