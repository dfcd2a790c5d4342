"""`lms`: maximum likelihood for products of normal factors, with continuous or ordinal items."""
