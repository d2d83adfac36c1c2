"""The probability of the evidence, as a function of the params."""
