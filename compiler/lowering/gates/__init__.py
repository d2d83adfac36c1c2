"""Causal independence: noisy-OR, noisy-MAX and their kin stay factored, whether written as formulas or as tables."""
