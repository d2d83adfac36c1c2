"""Weighted mini-buckets: a bound on ln Z from tables of a capped size, and draws that those tables guide."""
