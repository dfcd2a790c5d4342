"""Questions that take several fits: invariance, nested models, cut-offs and odd cases."""
