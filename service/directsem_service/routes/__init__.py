"""The HTTP routes. A handler parses, calls and returns."""
