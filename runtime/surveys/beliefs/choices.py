"""The choices of a decision, weighed on marginals alone. The nodes of one scope are taken to be independent."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.approximate.ground.factor_kinds import incidence
from pdecm.runtime.surveys.beliefs import SOFTNESS, probes
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.layers import fold
from pdecm.runtime.surveys.value_of_information.allotting import Allotter
from pdecm.runtime.surveys.value_of_information.linear_utility import GainTable, LinearUtility

_COOLING = 6.0  # softness, times the most that one node can change a choice, over the temperature
_CELL_SECONDS = 4e-9
_PLAN_SECONDS = 1e-3  # for each visit, where states cannot be solved together


class ActionChoices:
    """The field's targets are the nodes of the utility. Their marginals are [state, target, value]."""

    def __init__(self, field: Field, utility: LinearUtility) -> None:
        self._field = field
        self._utility = utility
        self._allotter = Allotter(utility.menu, np.arange(len(utility.menu.sizes)))

    @property
    def cells(self) -> int:
        return 4 * self._utility.menu.gains.size

    def seconds(self, with_gains: bool) -> float:
        searching = 0.0 if self._allotter.is_exact else _PLAN_SECONDS
        return _CELL_SECONDS * self._allotter.work * (1 + with_gains) + searching

    def relaxed(self, marginals: Floats) -> Floats:
        """No plan is worth more."""
        gains = self.option_gains(marginals)
        return self._allotter.relaxed(gains, _ones(gains))

    def nets(self, marginals: Floats) -> Floats:
        """[state, choice, option]: each option's gain at the resources' prices, less that of the best."""
        gains = self.option_gains(marginals)
        nets = gains - self._allotter.charges(gains, _ones(gains))
        return nets - fold(nets, 2, np.maximum)[..., None]

    def plans(self, gains: Floats) -> tuple[Floats, Ints]:
        """The value of each state's best plan, and its option [state, choice]."""
        values, counts = self._allotter.best(gains, _ones(gains))
        return values, counts.argmax(axis=2)

    def earned(self, options: Ints, worlds: Ints) -> Floats:
        """By the options [world, choice] in each world [world, node]."""
        targets = self._field.targets
        truth = worlds[:, targets, None] == np.arange(self._field.graph.nodes.sizes[targets].max(initial=1))
        gains = self.option_gains(truth.astype(float))
        return np.asarray(np.take_along_axis(gains, options[..., None], axis=2).sum(axis=(1, 2)))

    def option_gains(self, marginals: Floats) -> Floats:
        """[state, choice, option]"""
        gains = np.repeat(self._utility.menu.gains[:, None], len(marginals), axis=1)
        for part in self._utility.parts:
            np.add.at(gains, part.choices, _joint(self._axes(part, marginals), len(marginals), part) @ part.table)
        return np.ascontiguousarray(gains.swapaxes(0, 1))

    def _axes(self, part: GainTable, marginals: Floats) -> list[Floats]:
        """The marginals [row, state, value] of each axis."""
        sizes = self._field.graph.nodes.sizes[part.scopes[0]]
        places = np.searchsorted(self._field.targets, part.scopes)
        return [marginals[:, own, :size].swapaxes(0, 1) for own, size in zip(places.T, sizes, strict=True)]

    def slopes(self, marginals: Floats) -> probes.Slopes:
        """Each node of a scope moves the gains as it would with the others at these marginals."""
        menu = self._utility.menu
        nodes = [np.zeros(0, np.int64)]
        choices = [np.zeros(0, np.int64)]
        tables = [np.zeros((0, marginals.shape[2], menu.width))]
        spans = np.zeros(len(menu.sizes))
        for part in self._utility.parts:
            axes = self._axes(part, marginals)
            for axis, own in enumerate(axes):
                size = own.shape[2]
                table = _joint([*axes[:axis], np.eye(size)[None], *axes[axis + 1 :]], size, part) @ part.table
                np.maximum.at(spans, part.choices, np.ptp(table - table[..., :1], axis=1).max(axis=1))
                nodes.append(part.scopes[:, axis])
                choices.append(part.choices)
                tables.append(np.pad(table, [(0, 0), (0, marginals.shape[2] - size), (0, 0)]))
        order, first = incidence(len(self._field.graph.nodes.sizes), np.concatenate(nodes))
        heats = np.outer(spans, SOFTNESS).clip(1e-12) / _COOLING
        return probes.Slopes(
            first, np.concatenate(choices)[order], np.concatenate(tables)[order], heats, np.zeros(menu.gains.shape)
        )


def _joint(axes: list[Floats], states: int, part: GainTable) -> Floats:
    """[row, state, joint value]"""
    joint = np.ones((len(part.choices), states, 1))
    for axis in axes:
        joint = (joint[..., None] * axis[:, :, None]).reshape(len(joint), states, -1)
    return joint


def _ones(gains: Floats) -> Ints:
    return np.ones(gains.shape[:2], np.int64)
