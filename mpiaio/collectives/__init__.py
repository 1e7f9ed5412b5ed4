"""Collective algorithms, and the table that chooses among them."""
