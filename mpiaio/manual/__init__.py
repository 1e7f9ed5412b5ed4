"""The reference manual, made from signatures and docstrings, for `mpiaio man` and the site."""
