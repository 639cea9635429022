"""Markov chain kernels for regression under a normal scale mixture prior, on plain arrays."""

LARGEST_COLLAPSED = 2000  # the most rows for an update in row space, where a sampler has another
