"""Markov chain kernels for regression under a normal scale mixture prior, on plain arrays."""
