"""The params of a large field, learned from more and more of it without compiling the model again."""
