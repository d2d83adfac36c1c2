"""Actions `by priority`, whose groundings queue for what they share."""
