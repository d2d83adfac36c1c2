"""Find the params under which the evidence is most likely."""
