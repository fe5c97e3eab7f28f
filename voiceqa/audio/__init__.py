"""Audio decoding and resampling to 16 kHz, frame-level DSP, and voice synthesis."""
