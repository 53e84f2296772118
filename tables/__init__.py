"""Users' tables, seen as a sequence of row blocks."""
