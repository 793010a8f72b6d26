"""Timings beside other libraries. Run `python -m benchmarks [workload ...]`."""
