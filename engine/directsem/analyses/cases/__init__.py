"""Rows that stand out, and whether they drive a result."""
