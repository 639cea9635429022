"""Benchmarks beside the peers. `python -m benchmarks` writes docs/benchmarks.md."""
