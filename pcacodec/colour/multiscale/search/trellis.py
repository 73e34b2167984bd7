# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The search of trellis-coded quantisation.

An index's parity moves the coder to its next state, whose lowest bit chooses the next coefficient's quantiser. So the
cheapest indices are a shortest path, which the Viterbi algorithm finds.
"""

import cython
from cython.cimports.pcacodec.colour.multiscale.lossy import LossyCoder

UNREACHED = cython.declare(cython.float, 1e30)


@cython.cclass
class TrellisSearch:
    def __init__(self, coder: LossyCoder) -> None:
        self.states = coder.states
        arrivals = [0] * self.states
        for state in range(self.states):
            for parity in range(2):
                after = coder.next_state[state][parity]
                branch: cython.pointer(Branch) = cython.address(self.branches[after][arrivals[after]])
                branch.source, branch.quantiser, branch.parity = state, state & 1, parity
                arrivals[after] += 1

    def search(self, length: cython.int, state: cython.int) -> cython.void:
        """Fills `path` with the cheapest indices among the first `length` candidates, starting from `state`."""
        before: cython.p_float = self.totals[0]
        after: cython.p_float = self.totals[1]
        for s in range(self.states):
            before[s] = 0 if s == state else UNREACHED
        for n in range(length):
            candidates = self.candidates + n
            for s in range(self.states):
                one, other = self.branches[s][0], self.branches[s][1]
                by_one: cython.float = before[one.source] + candidates.costs[one.quantiser][one.parity]
                by_other: cython.float = before[other.source] + candidates.costs[other.quantiser][other.parity]
                after[s], self.survivors[n][s] = min(by_one, by_other), by_other < by_one
            before, after = after, before

        for s in range(self.states):
            if before[s] < before[state]:
                state = s
        for n in range(length - 1, -1, -1):
            taken = self.branches[state][self.survivors[n][state]]
            self.path[n], state = self.candidates[n].indices[taken.quantiser][taken.parity], taken.source
