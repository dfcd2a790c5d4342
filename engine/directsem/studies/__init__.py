"""Monte Carlo and power studies."""
