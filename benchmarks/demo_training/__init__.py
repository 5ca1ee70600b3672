"""Builds the demo's files: `python -m benchmarks.demo_training OUTPUT_DIRECTORY`. Requires the package openpeople."""
