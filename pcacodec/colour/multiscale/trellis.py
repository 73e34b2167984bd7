# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Trellis-coded quantisation: two quantisers, half a step apart, chosen by the parities of the indices so far."""

import cython

from pcacodec.errors import WeightsError

# Ungerboeck's parity-check polynomials for one-dimensional signals, by number of states.
POLYNOMIALS = {4: (0o5, 0o2), 8: (0o13, 0o4), 16: (0o23, 0o4), 32: (0o45, 0o10), 64: (0o103, 0o24)}


@cython.cclass
class Trellis:
    """A state's lowest bit is its quantiser, and `successor[state][parity]` the next state."""

    def __init__(self, states: int) -> None:
        if states not in POLYNOMIALS:
            raise WeightsError(f"the weights ask for a trellis of {states} states")
        self.states, arrivals = states, [0] * states
        for state in range(states):
            for parity in range(2):
                after = (state ^ POLYNOMIALS[states][0] * (state & 1) ^ POLYNOMIALS[states][1] * parity) >> 1
                self.successor[state][parity] = after
                self.source[after][arrivals[after]] = state
                self.branch[after][arrivals[after]] = 2 * parity + (state & 1)
                arrivals[after] += 1

    def search(self, count: cython.int, state: cython.int) -> cython.void:
        """Viterbi: fills `path` with the cheapest indices through the first `count` steps, starting from `state`."""
        costs = cython.declare(cython.float[128])
        before: cython.p_float = costs
        after: cython.p_float = costs + 64
        n: cython.Py_ssize_t
        s: cython.Py_ssize_t
        for s in range(self.states):
            before[s] = 0 if s == state else 1e30
        for n in range(count):
            price: cython.p_float = self.steps[n].cost
            for s in range(self.states):
                one: cython.float = before[self.source[s][0]] + price[self.branch[s][0]]
                other: cython.float = before[self.source[s][1]] + price[self.branch[s][1]]
                after[s], self.taken[n][s] = min(one, other), other < one
            before, after = after, before
        for s in range(self.states):
            if before[s] < before[state]:
                state = s
        for n in range(count - 1, -1, -1):
            way: cython.int = self.taken[n][state]
            self.path[n], state = self.steps[n].index[self.branch[state][way]], self.source[state][way]
