"""Models to and from PMML."""
