"""ONNX Runtime, imported with its telemetry off. The switch works only before the import."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

__all__ = ["ort"]
