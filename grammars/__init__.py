"""The syntax of a formula, as a Lark grammar."""
