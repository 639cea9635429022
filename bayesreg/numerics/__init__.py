"""Numerics on plain arrays: no pandas, PyMC or ArviZ."""
