"""Other tools' networks and influence diagrams, as models."""
