"""Measurement invariance across groups and waves."""
