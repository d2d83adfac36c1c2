"""Kernels that measure what a visit would gain: imagine each outcome, spread it a little way, and take it back."""

import math
from typing import NamedTuple

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask, joined
from pdecm.runtime.approximate.ground.factor_kinds import incidence
from pdecm.runtime.approximate.ground.propagation_graph import PropagationGraph
from pdecm.runtime.approximate.ground.propagation_kernels import Scratch, enqueue, likeliest, settle
from pdecm.runtime.kernels import kernel
from pdecm.runtime.surveys.field import Field

_COOLING = 3.0  # softness over the temperature of a soft maximum
_IMPOSSIBLE = 1e-12  # chance of an outcome
_DRIFT_FLOOR = 0.02  # so that a tiny chance does not drift at every change


@kernel
def _restore(net: PropagationGraph, trial: Floats, state: Floats, node: int, count: int) -> None:
    for at in range(net.rows[node], net.rows[node + 1]):
        trial[at] = state[at]
    for at in range(net.rows[count + net.first[node]], net.rows[count + net.first[node + 1]]):
        trial[at] = state[at]
    for edge in range(net.first[node], net.first[node + 1] if len(net.wide) else 0):
        for at in range(net.rows[net.twin[edge]], net.rows[net.twin[edge] + 1] if net.other[edge] < 0 else 0):
            trial[at] = state[at]


# What a probe measures of the targets that an outcome moves.
GUESSES = 0  # the gain in the chances of guessing each right, for each kind of softness
INFORMATION = 1  # the most information about any one of them, and the largest rise in its chance
CHOICES = 2  # the gain of the choices that they bear on, for each kind of softness
FINDS = 3  # the expected rises of the prizes that are still to be collected, and their squares


class Stakes(NamedTuple):
    """How the individuals' prizes move with the marginals of nodes."""

    first: Ints  # [node]: its first entry, and then the number of entries
    owners: Ints  # [entry]
    table: Floats  # [entry, value]
    first_site: Ints  # [individual], likewise
    sites: Ints  # the nodes whose visit collects its prize


def stakes_of(field: Field) -> Stakes:
    """A table on several nodes moves with each as its mean over the others does."""
    if (prizes := field.prizes) is None:
        return Stakes(NO_INTS.copy(), NO_INTS.copy(), np.zeros((0, 0)), NO_INTS.copy(), NO_INTS.copy())
    sizes = field.graph.nodes.sizes
    width = int(sizes[field.targets].max(initial=1))
    nodes = []
    owners = []
    tables = [np.zeros((0, width))]
    for each in prizes.tables:
        for axis, own in enumerate(each.nodes.T, 1):
            means = np.moveaxis(each.table, axis, 1).reshape(len(own), each.table.shape[axis], -1).mean(axis=2)
            tables.append(np.pad(means, [(0, 0), (0, width - means.shape[1])]))
            nodes.append(own)
            owners.append(each.owners)
    order, first = incidence(len(sizes), joined(nodes))
    first_site = incidence(prizes.count, prizes.owners)[1]
    return Stakes(first, joined(owners)[order], np.concatenate(tables)[order], first_site, field.sites[prizes.sites])


class ProbeSettings(NamedTuple):
    measures: int
    sites: Ints
    is_target: Mask  # of each node
    softness: Floats  # of each kind of gain
    tolerance: float
    reach: int  # updates that follow one imagined outcome
    drift: float  # of a site's belief, past which its gains are measured again
    stakes: Stakes


class Slopes(NamedTuple):
    """How the gains of options move with the marginals of nodes, and room to add up such moves."""

    first: Ints  # [node]: its first entry, and then the number of entries
    choices: Ints  # [entry]
    table: Floats  # [entry, value, option]
    heats: Floats  # [choice, kind]: the temperature of a soft maximum; kind 0 is the maximum itself
    changes: Floats  # [choice, option]: all zero between outcomes


def no_slopes() -> Slopes:
    return Slopes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 0, 0)), np.zeros((0, 0)), np.zeros((0, 0)))


@kernel
def expire(net: PropagationGraph, probe: ProbeSettings, states: Floats, at: Floats) -> None:
    """`at` [state, site, value] holds each site's belief when its gains were measured. Set to -1 those that drifted.

    This must follow every observation, since two can cancel at a site between them and yet change its gains.
    """
    for row in range(len(states)):
        for site in range(len(probe.sites)):
            start = net.rows[probe.sites[site]]
            drifted = False
            for k in range(net.rows[probe.sites[site] + 1] - start):
                now = states[row, start + k]
                then = at[row, site, k]
                drifted |= abs(now - then) > probe.drift * (now + then + _DRIFT_FLOOR)
            if drifted:
                at[row, site, 0] = -1


@kernel
def measure(
    net: PropagationGraph,
    work: Scratch,
    probe: ProbeSettings,
    slopes: Slopes,
    trial: Floats,
    states: Floats,
    clamps: Ints,
    nets: Floats,
    at: Floats,
    gains: Floats,
) -> int:
    """Bring `gains` [state, site, kind] up to date: how far each site's outcome is expected to move the targets.

    Only expired sites are measured. Under CHOICES, `nets` [state, choice, option] is each option's gain less the best.
    Returns the number of updates made.
    """
    updates = 0
    count = clamps.shape[1]
    for row in range(len(states)):
        state = states[row]
        copied = False
        for site in range(len(probe.sites)):
            node = probe.sites[site]
            start = net.rows[node]
            size = net.rows[node + 1] - net.rows[node]
            if at[row, site, 0] >= 0 or clamps[row, node] >= 0:
                continue
            for cell in range(0 if copied else len(state)):
                trial[cell] = state[cell]
            copied = True
            gain = gains[row, site]
            for kind in range(len(gain)):
                gain[kind] = 0.0
            for k in range(size):
                chance = at[row, site, k] = state[start + k]
                if chance < _IMPOSSIBLE:
                    continue
                clamps[row, node] = k
                tail = enqueue(work, node, 0)
                tail = settle(net, work, trial, clamps[row], tail, probe.tolerance, probe.reach)[0]
                clamps[row, node] = -1
                updates += tail
                information = rise = 0.0
                for place in range(tail):  # a node that is listed twice has no change left the second time
                    moved = work.queue[place]
                    if probe.is_target[moved]:
                        lanes = len(net.lanes)
                        low = net.rows[moved]
                        high = low + lanes if lanes else net.rows[moved + 1]
                        if probe.measures == GUESSES:
                            _add_guess_gains(gain, chance, probe.softness, state, trial, low, high)
                        elif probe.measures == CHOICES:
                            _move_options(slopes, moved, state, trial, low, high)
                        elif probe.measures == FINDS:
                            _add_rises(gain, chance, probe.stakes, clamps[row], node, moved, state, trial, low, high)
                        else:
                            information = max(information, _divergence(state, trial, low, high))
                            rise = max(rise, _rise(state, trial, low, high))
                    _restore(net, trial, state, moved, count)
                gain[0] += chance * information
                gain[1] += chance * rise
                for place in range(tail if probe.measures == CHOICES else 0):
                    moved = work.queue[place]
                    for entry in range(slopes.first[moved], slopes.first[moved + 1]):
                        choice = slopes.choices[entry]
                        _add_choice_gains(gain, chance, nets[row, choice], slopes.changes[choice], slopes.heats[choice])
    return updates


@kernel
def _add_guess_gains(
    gain: Floats, chance: float, softness: Floats, old: Floats, new: Floats, low: int, high: int
) -> None:
    """A target is worth a smooth maximum of its probabilities: see `smooth_maxima`.

    The part of the change that is linear in them averages to zero over the outcomes, so it is left out: with it would
    come the errors of stopping early.
    """
    gain[0] += chance * (new[likeliest(new, low, high)] - new[likeliest(old, low, high)])
    for kind in range(1, len(softness)):
        if high - low == 2:
            before = old[low] - old[low + 1]
            after = new[low] - new[low + 1]
            square = softness[kind] ** 2
            tangent = (before * after + square) / math.sqrt(before * before + square)
            gain[kind] += chance * (math.sqrt(after * after + square) - tangent) / 2
            continue
        heat = softness[kind] / _COOLING
        before = 0.0
        after = 0.0
        tangent = 0.0
        for at in range(low, high):
            weight = math.exp((old[at] - 1) / heat)
            before = before + weight
            tangent = tangent + weight * (new[at] - old[at])
            after += math.exp((new[at] - 1) / heat)
        gain[kind] += chance * (heat * math.log(after / before) - tangent / before)


@kernel
def _add_rises(
    gain: Floats,
    chance: float,
    stakes: Stakes,
    clamps: Ints,
    site: int,
    node: int,
    old: Floats,
    new: Floats,
    low: int,
    high: int,
) -> None:
    """Rises and falls are equal on average, and half of both is less hurt by stopping early than either."""
    for entry in range(stakes.first[node], stakes.first[node + 1]):
        owner = stakes.owners[entry]
        is_left = True
        for at in range(stakes.first_site[owner], stakes.first_site[owner + 1]):
            is_left &= stakes.sites[at] != site and clamps[stakes.sites[at]] < 0
        change = 0.0
        for value in range(high - low if is_left else 0):
            change += (new[low + value] - old[low + value]) * stakes.table[entry, value]
        gain[0] += chance * abs(change) / 2
        gain[1] += chance * max(change, 0.0) ** 2


@kernel
def _move_options(slopes: Slopes, node: int, old: Floats, new: Floats, low: int, high: int) -> None:
    for entry in range(slopes.first[node], slopes.first[node + 1]):
        for value in range(high - low):
            shift = new[low + value] - old[low + value]
            for option in range(slopes.table.shape[2]):
                slopes.changes[slopes.choices[entry], option] += shift * slopes.table[entry, value, option]


@kernel
def _add_choice_gains(gain: Floats, chance: float, nets: Floats, changes: Floats, heats: Floats) -> None:
    """The part of the change that is linear averages to zero over the outcomes, and is left out. Clears `changes`."""
    highest = -math.inf
    best = 0
    is_moved = False
    for option in range(len(nets)):
        highest = max(highest, nets[option] + changes[option])
        best = option if nets[option] > nets[best] else best
        is_moved |= changes[option] != 0
    if not is_moved:
        return
    gain[0] += chance * (highest - changes[best])
    for kind in range(1, len(heats)):
        before = after = tangent = 0.0
        for option in range(len(nets)):
            weight = math.exp(nets[option] / heats[kind])
            before = before + weight
            tangent = tangent + weight * changes[option]
            after += math.exp((nets[option] + changes[option] - highest) / heats[kind])
        gain[kind] += chance * (highest + heats[kind] * math.log(after / before) - tangent / before)
    for option in range(len(nets)):
        changes[option] = 0.0


def smooth_maxima(chances: Floats, sizes: Ints, softness: float) -> Floats:
    """Of each row [..., node, value]. For two values, a square root does much the same at a fraction of the cost."""
    best = chances.max(axis=-1)
    if not softness:
        return np.asarray(best)
    heat = softness / _COOLING
    is_value = np.arange(chances.shape[-1]) < sizes[:, None]
    many = best + heat * np.log(np.sum(np.exp((chances - best[..., None]) / heat) * is_value, axis=-1))
    return np.asarray(np.where(sizes == 2, (1 + np.hypot(2 * best - 1, softness)) / 2, many))


@kernel
def _rise(old: Floats, new: Floats, low: int, high: int) -> float:
    """What changing the guess gains, as a share of the chance that it had."""
    best = likeliest(old, low, high)
    return float((new[likeliest(new, low, high)] - new[best]) / old[best])


@kernel
def _divergence(old: Floats, new: Floats, low: int, high: int) -> float:
    total = 0.0
    for at in range(low, high):
        if new[at] > 0:
            total += new[at] * math.log(new[at] / (old[at] + 1e-300))
    return total
