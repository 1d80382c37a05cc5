"""The GPU path: one backend over a device and a runtime. None of it has run on a GPU yet (docs/gpu.md)."""
