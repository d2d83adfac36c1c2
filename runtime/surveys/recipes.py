"""A policy as plain data, which can be kept between calls."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct, structs

from pdecm.grammar.cache import private_folder
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.policies.finding import Finding
from pdecm.runtime.surveys.policies.greedy import Follow, LookAhead, MostUncertain, Random
from pdecm.runtime.surveys.policies.lsdp import Linear
from pdecm.runtime.surveys.policies.qlearning import QTable
from pdecm.runtime.surveys.policies.rollout import Rollout
from pdecm.runtime.surveys.prizes import Prizes
from pdecm.runtime.surveys.process import VisitPolicy
from pdecm.runtime.surveys.rules import Rules

_FORMAT = 1


class Recipe(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Literal["random", "bpmax", "grid", "fixed", "lookahead", "rollout", "lsdp", "qlearning"]
    softness: float = 0.0
    design: tuple[int, ...] = ()  # for a look-ahead, its opening
    rounds: int = 0  # that the opening may last, if fewer than it has sites
    breadth: int = 0
    horizon: int = 0
    states: tuple[tuple[int, ...], ...] = ()
    weights: tuple[tuple[float, ...], ...] = ()  # for each state of a table, or for each visit
    seconds: float = 0.0  # of counted work that went into one that is kept

    @property
    def asks_gains(self) -> bool:
        return self.kind in ("lookahead", "rollout", "lsdp")

    def policy(self, rules: Rules, width: int, prizes: Prizes | None = None) -> VisitPolicy:
        match self.kind:
            case "random":
                return Random()
            case "bpmax":
                return MostUncertain()
            case "grid" | "fixed":
                return Follow(np.array(self.design, np.int64), rules)
            case "lookahead":
                return self._lookahead(prizes)
            case "rollout":
                return Rollout(self._lookahead(prizes), self.breadth, self.horizon, width)
            case "lsdp":
                return Linear(np.array(self.weights))
            case "qlearning":
                return QTable(list(self.states), np.reshape(self.weights, (-1, rules.count + 1)))

    def _lookahead(self, prizes: Prizes | None) -> LookAhead:
        if prizes:
            return Finding(prizes, self.softness, self.design, self.rounds)
        return LookAhead(self.softness, self.design, self.rounds)

    def describe(self) -> str:
        opening = f" that opens with {len(self.design)} fixed sites" if self.design else ""
        return {
            "random": "random sites",
            "bpmax": "the most uncertain site",
            "grid": "evenly spread sites",
            "fixed": "an optimised fixed design" if self.design else "no visits",
            "lookahead": f"a look-ahead{opening}, with softness {self.softness:g}",
            "rollout": f"rollouts over {self.horizon} visits of a look-ahead{opening}",
            "lsdp": "least-squares dynamic programming",
            "qlearning": f"tabular Q-learning on {len(self.states):,} states",
        }[self.kind]


LOOKAHEAD = Recipe("lookahead", softness=0.7)


def kept_path(field: Field, rules: Rules, *settings: object) -> Path | None:
    """The file for a policy that was learned with these settings. Any change to the survey gives another file."""
    graph = field.graph
    digest = hashlib.sha256()
    arrays = [graph.nodes.sizes, field.sites, field.targets, rules.costs, rules.places, rules.members]
    arrays += [array for factor in graph.factors for array in (factor.table, factor.nodes)]
    arrays += [array for link in graph.links for array in (link.nodes, link.merge.values)]
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.tobytes())
    terms = [value for value in structs.astuple(structs.replace(rules, quotas=())) if not isinstance(value, np.ndarray)]
    terms += [(quota.least, quota.most) for quota in rules.quotas]
    digest.update(repr((_FORMAT, field.known, terms, settings)).encode())
    folder = private_folder("policies")
    return folder and folder / f"{digest.hexdigest()[:32]}.json"


def recall(path: Path | None) -> Recipe | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Recipe) if path else None
    return None


def keep(path: Path | None, recipe: Recipe) -> bool:
    """A file that is cut short does not decode, and is then learned again."""
    with suppress(OSError):
        return bool(path and path.write_bytes(msgspec.json.encode(recipe)))
    return False
