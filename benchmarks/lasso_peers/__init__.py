"""Other lasso solvers behind one signature, and the means to hold them to one accuracy."""

from .accuracy import Measurement, measure, relative_gap, tighten
from .runners import PEERS, Fit, PeerNotInstalledError, Runner

__all__ = [
    "PEERS",
    "Fit",
    "Measurement",
    "PeerNotInstalledError",
    "Runner",
    "measure",
    "relative_gap",
    "tighten",
]
