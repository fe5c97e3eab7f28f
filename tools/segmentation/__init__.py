"""Corpora, data simulation and models for the tools that train and check segmentation."""
