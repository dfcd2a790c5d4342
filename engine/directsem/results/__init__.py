"""What a job returns, and the code that assembles it."""
