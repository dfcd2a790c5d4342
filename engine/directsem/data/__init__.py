"""The columns of a dataset, and the recoding that a request asks for."""
