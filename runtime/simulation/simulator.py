"""Worlds that are drawn once, and on which any number of plans are then run: common random numbers.

See Glasserman and Yao, "Some guidelines and guarantees for common random numbers" (1992).
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints, depths, distinct, reachable
from pdecm.runtime.simulation.array_steps import ALL_TRUE, WORD, Stage, State, Sums, Words, packed
from pdecm.runtime.simulation.netlist import INPUTS, TRUTHS, Netlist, Op
from pdecm.runtime.terms.forms import Forms

_BYTE = 256
_DRAWN_BYTES = 4e6  # at once, so that they stay in the cache
_LEAST_PIECE = 4  # words
_WORK_PER_COIN = 16  # for each word


class Simulator:
    """What no plan bears on is the *fixed* stage, which is run once for a sample.

    The netlist's last outputs, so many `losses`, are wanted world by world.
    """

    def __init__(self, netlist: Netlist, losses: int = 0) -> None:
        self._netlist = netlist
        op = netlist.op
        read, reader = netlist.edges
        depth = depths(len(op), read, reader)
        is_input = np.isin(op, INPUTS)
        is_moved = reachable(is_input, read, reader)
        is_drawn = np.isin(op, (Op.COIN, Op.UNIFORM))
        handed = distinct(np.append(read[is_moved[reader]], netlist.outputs.column))
        handed = handed[~is_moved[handed]]
        self._fixed = Stage(netlist, np.flatnonzero(is_drawn), np.flatnonzero(~is_moved & ~is_drawn), depth)
        given = np.append(handed, np.flatnonzero(is_input))
        self._moved = Stage(netlist, given, np.flatnonzero(is_moved & ~is_input), depth)
        self._handed = self._by_array(handed)
        self._inputs = self._by_array(np.flatnonzero(is_input))
        self._tallied = self._by_array(distinct(netlist.outputs.column))
        place = np.zeros(len(op), np.int64)
        tallied = np.append(*self._tallied)
        place[tallied] = np.arange(len(tallied))
        outputs = netlist.outputs
        outputs = Forms(outputs.row, place[outputs.column], outputs.amount, outputs.constant)
        is_loss = np.arange(len(outputs)) >= len(outputs) - losses
        means = outputs[~is_loss]
        self._outputs = Sums(Forms(means.row, means.column, means.amount / WORD, means.constant))
        self._losses = Sums(outputs[is_loss]) if losses else None
        in_worlds = WORD * (len(tallied) + losses) if losses else 0
        # All for each word:
        self.work = self._moved.work + len(outputs.row) + in_worlds + 1  # of one plan
        self.drawing_work = self._fixed.work + _WORK_PER_COIN * np.count_nonzero(op == Op.COIN)
        self.bytes = self._moved.bytes + 8 * (len(outputs) + in_worlds)

    def drawn(self, words: int, lanes: int, lots: np.random.Generator) -> State:
        """The same worlds once for each lane, in which one plan is run."""
        state = self._moved.state(lanes * words)
        truths, numbers = self._handed
        lane_truths = state.truths.reshape(-1, lanes, words)
        lane_numbers = state.numbers.reshape(-1, lanes, WORD * words)
        piece = max(_LEAST_PIECE, int(_DRAWN_BYTES / (self._fixed.bytes + 8 * self.drawing_work + 1)))
        for first in range(0, words, piece):
            last = min(first + piece, words)
            fixed = self._drawn_fixed(last - first, lots)
            lane_truths[: len(truths), :, first:last] = fixed.truths[self._fixed.row[truths], None]
            lane_numbers[: len(numbers), :, WORD * first : WORD * last] = fixed.numbers[self._fixed.row[numbers], None]
        return state

    def run(self, state: State, inputs: Floats) -> Floats:
        """From `inputs[input, lane]`, the mean of each output over each word: [output, lane, word]."""
        lanes = inputs.shape[1]
        words = state.truths.shape[1] // lanes
        row = self._moved.row
        switches, settings = self._inputs
        source = self._netlist.source
        is_on = inputs[source[switches], :, None] > 0.5
        state.truths.reshape(-1, lanes, words)[row[switches]] = is_on * ALL_TRUE
        state.numbers.reshape(-1, lanes, WORD * words)[row[settings]] = inputs[source[settings], :, None]
        self._moved.run(state)
        truths, numbers = self._tallied
        sums = state.numbers[row[numbers]].reshape(len(numbers), lanes * words, WORD).sum(axis=2)
        tallies = np.concatenate([np.bitwise_count(state.truths[row[truths]]), sums])
        return self._outputs.at(tallies).reshape(-1, lanes, words)

    def losses(self, state: State, lanes: int) -> Floats:
        """After a run: [loss, lane, world]."""
        if self._losses is None:
            return np.zeros((0, lanes, 0))
        truths, numbers = (self._moved.row[each] for each in self._tallied)
        bits = np.unpackbits(state.truths[truths].view(np.uint8), axis=1)
        losses = self._losses.at(np.concatenate([bits, state.numbers[numbers]]))
        return losses.reshape(len(losses), lanes, -1)

    def _by_array(self, nodes: Ints) -> tuple[Ints, Ints]:
        is_truth = np.isin(self._netlist.op[nodes], TRUTHS)
        return nodes[is_truth], nodes[~is_truth]

    def _drawn_fixed(self, words: int, lots: np.random.Generator) -> State:
        netlist = self._netlist
        state = self._fixed.state(words)
        coins = np.flatnonzero(netlist.op == Op.COIN)
        state.truths[: len(coins)] = _tossed(netlist.parameter[coins], netlist.source[coins], words, lots)
        lots.random(out=state.numbers[: np.count_nonzero(netlist.op == Op.UNIFORM)])
        self._fixed.run(state)
        return state


def _tossed(chances: Floats, sources: Ints, words: int, lots: np.random.Generator) -> Words:
    """A uniform number's first byte is each world's own, and its other digits are shared by the worlds of a word.

    So each world is exactly as likely as it should be, for an eighth of the random bits. Words are independent.
    """
    sources = np.searchsorted(drawn := distinct(sources), sources)
    leading = lots.bit_generator.random_raw((len(drawn), words, WORD // 8)).view(np.uint8)
    below = np.ceil(_BYTE * chances[:, None] - lots.random((len(drawn), words))[sources])
    tosses = leading[sources] < np.clip(below, 0, _BYTE - 1).astype(np.uint8)[:, :, None]
    return np.where(below >= _BYTE, ALL_TRUE, packed(tosses.reshape(len(chances), WORD * words)))
