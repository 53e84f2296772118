"""The encoded block and the linear algebra on it."""
