"""The most probable world of a ground graph that is too wide for elimination."""
