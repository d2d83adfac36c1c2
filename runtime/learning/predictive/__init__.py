"""Tasks averaged over the posterior of the uncertain params: the posterior predictive distribution."""
