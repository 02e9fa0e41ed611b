"""Timings of the product beside its baselines. Run each as `python -m benchmarks.NAME`."""
