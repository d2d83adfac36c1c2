"""A survey's policies, for a reader who does not know the names by which they are asked for."""

from pdecm.output.blocks import Gloss

POLICY_GLOSS = Gloss("A policy is a way to choose the next visits from what the earlier ones showed.")
_NAMES = {
    "exact": "the best possible",
    "default": "standard",
    "best": "the best found",
    "qlearning": "Q-learning",
    "lsdp": "learned by least squares",
    "lookahead": "looking ahead",
    "rollout": "simulating ahead",
    "random": "random sites",
    "grid": "evenly spread sites",
    "bpmax": "most uncertain first",
    "fixed": "fixed in advance",
}


def policy_name(policy: str, on_page: bool = True) -> str:
    return _NAMES.get(policy, policy) if on_page else policy


def quoted(policy: str) -> str:
    """For a sentence of a page."""
    return f"“{policy_name(policy)}”"
