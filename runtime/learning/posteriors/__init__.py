"""The posterior of the uncertain params, in independent parts, each by a method of its own."""
