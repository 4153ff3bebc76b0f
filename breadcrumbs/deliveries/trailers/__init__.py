"""Tells the rows that are about a file, its trailers and totals, from its records, and checks it against them."""
