"""An exact belief that looks each state up in the layers of a small survey."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score
from pdecm.runtime.surveys.layers import Layers

_NUDGE = 1e-9  # of a site's doubt, as a share of the worth: among visits that gain nothing, prefer the uncertain


class _Tables(Struct, frozen=True, eq=False):
    """All layers end to end."""

    layers: Layers
    masks: Ints  # ascending
    starts: Ints  # of each mask's outcomes
    mass: Floats
    worth: Floats

    def find(self, masks: Ints) -> Ints:
        return self.starts.take(np.searchsorted(self.masks, masks), mode="clip")


class TabledBelief(Struct, eq=False):
    tables: _Tables
    seen: Ints

    @classmethod
    def start(cls, layers: Layers, count: int) -> "TabledBelief":
        masks = np.concatenate(layers.masks)
        lengths = layers.width ** np.bitwise_count(masks).astype(np.int64)
        order = np.argsort(masks)
        mass, worth = (np.concatenate([layer.ravel() for layer in part]) for part in (layers.mass, layers.worth))
        tables = _Tables(layers, masks[order], (np.cumsum(lengths) - lengths)[order], mass, worth)
        return cls(tables, np.full((1, count), -1))

    @property
    def exact(self) -> bool:
        return True

    @property
    def learns(self) -> bool:
        return False

    @property
    def cells(self) -> int:
        return 8 * len(self.seen.T) * self.tables.layers.width + 1

    def seconds(self, with_gains: bool) -> float:
        return self.cells * (2e-8 if with_gains else 4e-9)

    def take(self, rows: Ints) -> "TabledBelief":
        return TabledBelief(self.tables, self.seen[rows])

    def observe(self, sites: Ints, outcomes: Ints) -> None:
        rows = np.flatnonzero(sites >= 0)
        self.seen[rows, sites[rows]] = outcomes[rows]

    def observe_all(self, sites: Ints, outcomes: Ints) -> None:
        self.seen[0, sites] = outcomes

    def end_round(self) -> None:
        pass

    def chances(self, sites: Ints) -> Floats:
        return self._over_mass(self.tables.mass.take(self._after(sites), mode="clip"))

    def worth(self) -> Floats:
        return np.repeat(self._over_mass(self.tables.worth[self._here()])[:, None], len(SOFTNESS), axis=1)

    def gains(self) -> Floats:
        sites = np.arange(self.seen.shape[1])[None]
        now = self.worth()[:, :1]
        gain = self._over_mass(self.tables.worth.take(self._after(sites), mode="clip").sum(axis=-1)) - now
        doubt = 1 - self.chances(sites).max(axis=-1)
        return np.repeat((gain + _NUDGE * np.abs(now) * (doubt - 1e-3))[..., None], len(SOFTNESS), axis=2)

    def score(self, worlds: Ints, owners: Ints) -> Score:
        worth = self.worth()[owners, 0]
        return Score(worth, np.zeros((len(owners), 0)), worth)

    def _here(self) -> Ints:
        masks, outcomes = self.tables.layers.locate(self.seen)
        return self.tables.find(masks) + outcomes

    def _after(self, sites: Ints) -> Ints:
        """The cell [state, place, outcome] that each visit leads to."""
        width = self.tables.layers.width
        masks, outcomes = (part[:, None] for part in self.tables.layers.locate(self.seen))
        unit = width ** np.bitwise_count(masks >> sites).astype(np.int64)
        start = self.tables.find(masks | 1 << sites) + outcomes // unit * unit * width + outcomes % unit
        return np.asarray(start[..., None] + unit[..., None] * np.arange(width))

    def _over_mass(self, weighted: Floats) -> Floats:
        mass = np.maximum(self.tables.mass[self._here()], 1e-300)
        return np.asarray((weighted.T / mass).T)
