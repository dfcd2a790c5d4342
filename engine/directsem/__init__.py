"""Structural equation models by direct, non-iterative methods."""

from directsem.errors import DirectSEMError
lazy from directsem.api import check, compare, fit, invariance, read, simulate
lazy from directsem.library.results import Comparison, Fit, Invariance, Study

__all__ = [
    "Comparison",
    "DirectSEMError",
    "Fit",
    "Invariance",
    "Study",
    "check",
    "compare",
    "fit",
    "invariance",
    "read",
    "simulate",
]
