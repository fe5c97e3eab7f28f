"""Data augmentation and test conditions: reverberation, noise, channel effects and cropping."""
