"""Exact inference on a ground network: prune it, search for a contraction tree, and contract that pair by pair."""
