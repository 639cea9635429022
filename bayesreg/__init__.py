"""Bayesian regularised regression."""
