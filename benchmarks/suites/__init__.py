"""One module per suite: a docstring that heads its table, and a list named `CASES`."""
