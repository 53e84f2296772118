"""Errors, limits, threads and compilation: what every other part leans on."""
