"""From text to a syntax tree, to terms, to a design, to encoded blocks."""
