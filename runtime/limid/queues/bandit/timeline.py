"""When each place is drawn, and the state that is carried from one stage to the next.

In stage k the actions are taken, and then some PRVs are drawn; stage 0 has no action. A PRV is drawn before any action
that sees it, or sees what follows from it. So whoever knows the state knows all that a policy could, and more.
"""

from __future__ import annotations

import math
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from pdecm.runtime.limid.queues.bandit.individuals import Entangled
from pdecm.runtime.limid.queues.bandit.places import SHARED, Places, Scope


class Timeline:
    """Shared causes are kept for `memory` stages longer than they are needed, so that prices can depend on them.

    A stage's utilities are means, given its state and move. To be *realised*, they wait until the state holds all
    that they read.
    """

    def __init__(self, places: Places, memory: int = 0, is_realised: bool = False) -> None:
        self._places = places
        self._memory = memory
        self.is_realised = is_realised
        self.count = max(places.stages.values(), default=0) + 1 + is_realised  # of stages
        self.parents: dict[int, Scope] = dict.fromkeys(range(len(places.places)), ())
        for child, pieces in places.probs.items():
            self.parents[child] = tuple(dict.fromkeys(at for piece in pieces for at in piece.scope[:-1]))
        self._children: dict[int, list[int]] = defaultdict(list)
        for child, parents in self.parents.items():
            for parent in parents:
                self._children[parent].append(child)
        try:
            self._order = list(TopologicalSorter(self.parents).static_order())
        except CycleError:
            raise Entangled("the individuals' PRVs depend on each other in different orders") from None
        self.stage_of = self._stages()  # without what nothing depends on
        self.turns = self._turns()
        self._drawn: dict[tuple[int, int], list[int]] = defaultdict(list)
        for at in sorted(self.stage_of, key=self.turns.__getitem__):
            self._drawn[places.places[at].population, self.stage_of[at]].append(at)
        self._states = self._live()

    def state(self, population: int, stage: int) -> Scope:
        """The places that are handed to this stage."""
        return tuple(self._states[population, stage])

    def actions(self, population: int, stage: int) -> Scope:
        return tuple(sorted(at for at in self._drawn[population, stage] if at in self._places.stages))

    def prvs(self, population: int, stage: int) -> Scope:
        """Those that it draws, parents first."""
        return tuple(at for at in self._drawn[population, stage] if at not in self._places.stages)

    def last_of(self, scope: Scope) -> int:
        """The stage by whose end all these are drawn."""
        return max((self.stage_of[at] for at in scope), default=0)

    def due(self, scope: Scope) -> int:
        """The stage in which a utility of these is paid."""
        return self.last_of(scope) + self.is_realised

    def _stages(self) -> dict[int, int]:
        """What an action bears on is drawn as soon as it can be, and all else as late."""
        places = self._places
        earliest: dict[int, int] = {}
        for at in self._order:
            earliest[at] = max([places.stages.get(at, 0), *(earliest[parent] for parent in self.parents[at])])
        needs = [(at, places.stages[action] - 1) for action, sight in places.sights.items() for at in sight]
        needs += [(at, 0) for piece in places.weights for at in piece.scope]
        scopes = [piece.scope for _, piece in places.utilities if piece.scope]
        needs += [(at, last) for scope in scopes if (last := max(earliest[at] for at in scope)) for at in scope]
        needed = self._with_ancestors([*needs, *places.stages.items()], earliest)
        if any(stage < earliest[at] for at, stage in needed.items()):
            raise Entangled("an action bears on evidence or a parfactor")

        # The rest matters only to utilities that no action changes. It goes beside the places that it meets there.
        for at in self._order:
            earliest[at] = needed.get(at, max((earliest[parent] for parent in self.parents[at]), default=0))
        wanted: dict[int, int] = defaultdict(int)
        for scope in scopes:
            for at in set(scope).difference(needed):
                wanted[at] = max(wanted[at], *(earliest[other] for other in scope))
        return self._with_ancestors([*needed.items(), *wanted.items()], {})

    def _with_ancestors(self, needs: list[tuple[int, int]], soonest: dict[int, int]) -> dict[int, int]:
        """Each place's first stage of need, or else its `soonest` where that is before it and not 0."""
        found: dict[int, int] = {}
        for at, stage in needs:
            found[at] = min(stage, found.get(at, stage))
        for at in reversed(self._order):
            if at in found:
                found[at] = min(found[at], soonest.get(at) or found[at])
                for parent in self.parents[at]:
                    found[parent] = min(found[at], found.get(parent, found[at]))
        return found

    def _turns(self) -> dict[int, int]:
        """An order with each PRV just before its first child, so that few are needed at once."""
        depths: dict[int, float] = {}
        for at in self._order:
            depths[at] = 1 + max((depths[parent] for parent in self.parents[at]), default=0)
        for at in reversed(self._order):
            if (first := min((depths[child] for child in self._children[at]), default=math.inf)) < math.inf:
                depths[at] = first - 1
        return {at: turn for turn, at in enumerate(sorted(depths, key=depths.__getitem__))}

    def _live(self) -> dict[tuple[int, int], list[int]]:
        """A shared cause that individuals read is handed on at least once, so that they all meet the same value."""
        places = self._places
        whose = [place.population for place in places.places]
        readers = [(self.parents[at], stage, whose[at]) for at, stage in self.stage_of.items()]
        readers += [(sight, places.stages[action], whose[action]) for action, sight in places.sights.items()]
        readers += [(piece.scope, self.last_of(piece.scope), piece.population) for piece in places.weights]
        readers += [(piece.scope, self.due(piece.scope), piece.population) for _, piece in places.utilities]
        last = dict(self.stage_of)
        for scope, stage, population in readers:
            for at in scope:
                last[at] = max(last[at], stage, self.stage_of[at] + (whose[at] == SHARED != population))
        states: dict[tuple[int, int], list[int]] = defaultdict(list)
        for at in sorted(last):
            if whose[at] == SHARED and self.stage_of[at] < last[at] < self.count:
                last[at] = min(last[at] + self._memory, self.count - 1)
            for stage in range(self.stage_of[at] + 1, last[at] + 1):
                states[whose[at], stage].append(at)
        return states
