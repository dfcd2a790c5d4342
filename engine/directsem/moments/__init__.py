"""Weighted samples and their moments: complete, by EM, or polychoric."""
