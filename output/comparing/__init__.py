"""Scenarios, or the points of a sweep: which does best, what it does differently, and all of them side by side."""
