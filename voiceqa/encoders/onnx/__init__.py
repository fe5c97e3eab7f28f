"""Export encoders to ONNX, and run them in ONNX Runtime."""
