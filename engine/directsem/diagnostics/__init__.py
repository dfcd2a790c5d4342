"""Statistics that judge a fit."""
