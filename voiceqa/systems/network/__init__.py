"""The paper's model and its baselines: a torch head trained on frame-level features."""
