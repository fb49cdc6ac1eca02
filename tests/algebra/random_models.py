"""Seeded random models over every operation, each with a plain Python twin that serves as the oracle."""

import itertools
import operator
import random

from opt_model.algebra import Model, ceil_div, lookup, maximum, minimum, select

TABLE = [7, -3, 12, 0, 5, 40, -9, 2, 2, 31, 8]

# Each entry builds the node, and computes the same thing without the algebra.
OPERATIONS = [
    (lambda a, b, c: a + b, lambda a, b, c: a + b),
    (lambda a, b, c: a - b, lambda a, b, c: a - b),
    (lambda a, b, c: a * b, lambda a, b, c: a * b),
    (lambda a, b, c: (a * 6) // 4, lambda a, b, c: a * 6 // 4),
    (lambda a, b, c: a // maximum(b, 1), lambda a, b, c: a // max(b, 1)),
    (lambda a, b, c: ceil_div(a, maximum(b, 1)), lambda a, b, c: -(-a // max(b, 1))),
    (lambda a, b, c: ceil_div(a, 3 * maximum(b, 1)), lambda a, b, c: -(-a // (3 * max(b, 1)))),
    (lambda a, b, c: minimum(a, b), lambda a, b, c: min(a, b)),
    (lambda a, b, c: maximum(a, b, c), lambda a, b, c: max(a, b, c)),
    (lambda a, b, c: (a <= b) * 1, lambda a, b, c: int(a <= b)),
    (lambda a, b, c: select(a > b, c, a), lambda a, b, c: c if a > b else a),
    (lambda a, b, c: lookup(minimum(maximum(a, 0), 10), TABLE), lambda a, b, c: TABLE[min(max(a, 0), 10)]),
]


class RandomModel:
    def __init__(self, seed, scale=1):
        rng = random.Random(seed)
        self.model = Model(f"random {seed}")
        self.ranges = {name: range(lo := rng.randint(-5, 3), lo + rng.randint(2, 9)) for name in "xyz"}
        self.constants = [rng.randint(-7, 20), rng.randint(1, 50) * scale]
        self.steps = [
            (rng.choice(OPERATIONS), [max(rng.randrange(5 + i), rng.randrange(5 + i)) for _ in range(3)])
            for i in range(12)
        ]
        self.large_first = {name: rng.random() < 0.5 for name in self.ranges}
        leaves = [
            self.model.decide(name, values[0], values[-1], large_first=self.large_first[name])
            for name, values in self.ranges.items()
        ]
        self.terms = self._run(leaves, 0)
        self.compared = [rng.sample(range(len(self.terms)), 2) for _ in range(2)]
        for number, (i, j) in enumerate(self.compared):
            self.model.require(f"rule_{number}", self.terms[i] <= self.terms[j], "a random rule")
        self.model.cost = sum(self.terms[-4:])

    def _run(self, leaves, side):
        values = [*leaves, *self.constants]
        for operation, operands in self.steps:
            values.append(operation[side](*operator.itemgetter(*operands)(values)))
        return values

    def values_at(self, point):
        return self._run(list(point), 1)

    def points(self):
        """In the search order."""
        return itertools.product(*(v[::-1] if self.large_first[name] else v for name, v in self.ranges.items()))

    def best(self):
        """The least cost and the first point that has it, by enumeration; (None, None) if no point is legal."""
        legal = [
            (sum(values[-4:]), dict(zip("xyz", point, strict=True)))
            for point in self.points()
            if (values := self.values_at(point)) and all(values[i] <= values[j] for i, j in self.compared)
        ]
        return min(legal, key=lambda entry: entry[0], default=(None, None))
