"""Column statistics that merge across blocks, and the scaling methods built on them."""
