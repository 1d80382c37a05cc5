"""The stages of `benchmarks/gpu_report.py`. Each takes a `Setup`, and yields its results as dicts."""
