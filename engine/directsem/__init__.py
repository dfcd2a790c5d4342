"""Structural equation models by direct, non-iterative methods."""

from directsem.api import check, compare, fit, simulate
from directsem.errors import DirectSEMError

__all__ = ["DirectSEMError", "check", "compare", "fit", "simulate"]
