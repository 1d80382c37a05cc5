"""The ONNX layers that every family and target share."""
