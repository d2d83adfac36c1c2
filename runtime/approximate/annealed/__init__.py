"""Annealed importance sampling, for the ln Z of dense or frustrated networks, where mini-buckets guide draws badly."""
