"""Whisper, SSL and mel features from a waveform, in torch or in ONNX Runtime."""
