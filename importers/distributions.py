"""A network's tables, checked, and made the distributions that other tools take them for."""

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.entries import LIST_TOLERANCE, ROUNDING
from pdecm.importers.network import ImportedNetwork, Node

_SUM_TOLERANCE = 0.01 + ROUNDING  # as in bnlearn and pgmpy
_MOST_NAMED = 3


def settle_tables(network: ImportedNetwork) -> None:
    network.compare_repeats()
    in_per_cent = []
    rounded = []
    empty: dict[str, Mask] = {}
    for node in network.nodes.values():
        if node.table is None or node.kind == "utility":
            continue
        if (least := node.table.min()) < 0:
            if node.kind != "chance" or least < -ROUNDING:
                raise node.error(f"has the negative entry {least:.15g}")
            node.table = node.table.clip(0)
        if node.kind != "chance" or np.abs((totals := node.table.sum(-1)) - 1).max() <= LIST_TOLERANCE:
            continue
        units = np.where(np.abs(totals / 100 - 1) <= _SUM_TOLERANCE, 100, 1)
        misses = np.where(totals > 0, np.abs(totals / units - 1), 0)
        _refuse_sums(network, node, np.asarray(totals), misses > _SUM_TOLERANCE)
        if (units > 1).any():
            in_per_cent.append(node.name)
        if (misses > LIST_TOLERANCE).any():
            rounded.append(node.name)
        if not totals.all():
            empty[node.name] = np.asarray(totals == 0)
        divisors = np.where(misses > LIST_TOLERANCE, totals, units)
        node.table = np.where((totals > 0)[..., None], node.table / divisors[..., None], 1 / len(node.states))
    _note(network, in_per_cent, "Rows that sum to 100 were read as per cent")
    _note(network, rounded, "Rows that miss 1 by up to 0.01 were scaled to sum to 1")
    if empty:
        _settle_empty_rows(network, empty)


def _refuse_sums(network: ImportedNetwork, node: Node, totals: Floats, wrong: Mask) -> None:
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0])
        where = network.row_name(node, index)
        raise node.error(f"has probabilities that sum to {totals[index]:.6g}, not 1{where and ','}{where}")


def _settle_empty_rows(network: ImportedNetwork, empty: dict[str, Mask]) -> None:
    """They are even by now. Parents go first, so a row is not blamed on what an earlier empty one lets through."""
    from pdecm.importers.occurrence import Occurrence

    occurrence = Occurrence(network)
    proved: list[str] = []
    undecided: list[str] = []
    for node in network.in_order():
        if node.name not in empty:
            continue
        rows = occurrence.occurring(node, empty[node.name])
        if rows is not None and rows.any():
            where = network.row_name(node, np.argwhere(rows)[0])
            hint = "give the row its probabilities; it may be all zeros only if its parents are never in those states"
            raise node.error(f"has probabilities that sum to 0, not 1{where and f',{where}, which can occur'}", hint)
        (undecided if rows is None else proved).append(node.name)
    _note(network, proved, "Rows of zeros that cannot occur were made even")
    _note(network, undecided, "Rows of zeros were made even, though it would take too long to tell if they can occur")


def _note(network: ImportedNetwork, names: list[str], what: str) -> None:
    if names:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        network.notes.append(f"{what}, in {', '.join(names[:_MOST_NAMED])}{more}.")
