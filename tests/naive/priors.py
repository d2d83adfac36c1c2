"""A prior as a few weighted values, which average any polynomial of degree under twice their number exactly."""

from scipy import special

NODES = 16


def gauss_rule(family, first, second):
    match family:
        case "beta":
            nodes, weights = special.roots_jacobi(NODES, second - 1, first - 1)
            nodes = (nodes + 1) / 2
        case "uniform":
            nodes, weights = special.roots_legendre(NODES)
            nodes = first + (second - first) * (nodes + 1) / 2
        case "gamma":
            nodes, weights = special.roots_genlaguerre(NODES, first - 1)
            nodes = nodes / second
        case "normal":
            nodes, weights = special.roots_hermitenorm(NODES)
            nodes = first + second * nodes
    return nodes, weights / weights.sum()
