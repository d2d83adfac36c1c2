"""Apart from the methods, so that a list of solvers can name them without loading them."""

PROPAGATION_UNDER_DRAWS = "belief propagation under each draw"
LEARNING_BELIEF = "learning belief"
