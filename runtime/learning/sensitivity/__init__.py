"""How the best plan depends on the params, and what it is worth to learn them."""
