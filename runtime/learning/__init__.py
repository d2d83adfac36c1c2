"""Learn params from the evidence, and decide while they are still uncertain."""
