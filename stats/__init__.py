"""Fitters and inference. They take encoded blocks and return bare solutions."""
