"""Measures Monitor on labeled and generated streams: python -m benchmarks.monitor --help."""
