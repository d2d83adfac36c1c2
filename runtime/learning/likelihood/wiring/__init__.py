"""A small tape as an arithmetic circuit, which takes many points at once."""
