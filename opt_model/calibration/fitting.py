"""Robust least squares on the logarithm of time, which moves a constant only where the data show that it must."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from opt_model.calibration.tape import Floats

Mask = NDArray[np.bool_]

_OUTLIER = 0.12  # Cauchy's loss: beyond this error a row pulls less and less, as it may time a poor kernel
_LEAST_NOISE = 0.005  # the repeatability of the best timings
_PRIOR_WIDTH = 0.3  # how far a constant is expected to move, as a share of its range
_SLOPE_STEP = 0.004
_EVIDENCE = 4  # a move must lower the loss by this many variances: two standard errors
_SCAN_POINTS = 17


@dataclass(frozen=True)
class Ranges:
    """Maps each constant's range onto 0 to 1: by ratio, or by difference if the range starts at zero."""

    least: Floats
    most: Floats

    def values(self, shares: Floats) -> Floats:
        """`shares` has a row for each constant and a column for each point."""
        least, most = self.least[:, None], self.most[:, None]
        return np.where(least > 0, least * (most / np.where(least > 0, least, 1)) ** shares, most * shares)

    def shares(self, values: Floats) -> Floats:
        by_ratio = self.least > 0
        spans = np.log(np.where(by_ratio, self.most, 2) / np.where(by_ratio, self.least, 1))
        moves = np.log(np.where(by_ratio, values, 1) / np.where(by_ratio, self.least, 1))
        return np.where(by_ratio, moves / spans, values / self.most)


class Fit:
    """`misfit` maps points of the unit cube, one to a column, to log(predicted / measured), one row to a time."""

    def __init__(self, misfit: Callable[[Floats], Floats], weights: Floats, shapes: Sequence[int], start: Floats):
        self._misfit = misfit
        self._scale = np.sqrt(weights / weights.mean())[:, None]
        self._shapes = np.asarray(shapes)
        self.start = start
        self.point = start.copy()
        self.free: Mask = np.ones(len(start), dtype=bool)
        self._noise = _OUTLIER / 2

    def descend(self) -> None:
        """Fit every free constant, from the present point."""
        for _ in range(2):  # the first pass finds the noise, which sets the weight of the starting values
            self._least_squares()
            spread = 1.4826 * np.median(np.abs(self._residuals(self.point[:, None])))
            noise, self._noise = self._noise, max(_LEAST_NOISE, float(spread))
            if 0.7 < self._noise / noise < 1.4:
                break

    def scan(self) -> None:
        """Try each constant over its whole range. One that sets a pipeline which is never the slowest has no slope."""
        for i in np.flatnonzero(self.free):
            points = np.repeat(self.point[:, None], 1 + _SCAN_POINTS, axis=1)
            points[i, 1:] = np.linspace(0, 1, _SCAN_POINTS)
            self.point = points[:, np.argmin((self._penalised(points) ** 2).sum(axis=0))]

    def prune(self, exempt: Mask) -> None:
        """Put back each constant whose move the data do not demand, the weakest first, and fit the others again."""
        proven = exempt.copy()
        while (doubted := np.flatnonzero(self.free & ~proven)).size:
            slopes = self._slopes(self.point)
            covariance = np.zeros((len(self.free), len(self.free)))
            covariance[np.ix_(self.free, self.free)] = np.linalg.inv(slopes.T @ slopes)
            moves = self.point - self.start
            strengths = moves[doubted] ** 2 / covariance[doubted, doubted]
            # An effect that was switched off goes first: it stays only if no other constant can stand in for it.
            i = doubted[np.lexsort((strengths, self.start[doubted] > 0))[0]]

            # The others make up for it: not at all, as far as their slopes say, or else by a fit of their own.
            kept = self.point
            made_up = np.clip(kept - covariance[:, i] * moves[i] / covariance[i, i], 0, 1)
            points = np.stack([kept, kept, made_up], axis=1)
            points[i, 1:] = self.start[i]
            evidence = self._evidence(points)
            self.point, self.free[i] = points[:, 1 + np.argmin(evidence)], False
            if evidence.min() > 1:
                self._least_squares()
            if self._evidence(np.stack([kept, self.point], axis=1))[0] > _EVIDENCE:
                self.point, self.free[i], proven[i] = kept, True, True
        self._least_squares()

    def _evidence(self, points: Floats) -> Floats:
        """How much worse each later column is than the first, in variances, without its one most telling shape."""
        losses = self._residuals(points) ** 2
        by_shape = np.zeros((self._shapes.max() + 1, points.shape[1] - 1))
        np.add.at(by_shape, self._shapes, losses[:, 1:] - losses[:, :1])
        evidence: Floats = (by_shape.sum(axis=0) - by_shape.max(axis=0)) / self._noise**2
        return evidence

    def _residuals(self, points: Floats) -> Floats:
        errors = self._misfit(points)
        softened: Floats = self._scale * np.sign(errors) * _OUTLIER * np.sqrt(np.log1p((errors / _OUTLIER) ** 2))
        return softened

    def _penalised(self, points: Floats) -> Floats:
        pull = (points - self.start[:, None])[self.free] * self._noise / _PRIOR_WIDTH
        return np.concatenate([self._residuals(points), pull])

    def _slopes(self, point: Floats) -> Floats:
        steps = np.where(point > 0.5, -_SLOPE_STEP, _SLOPE_STEP)
        values = self._penalised(np.column_stack([point, (point[:, None] + np.diag(steps))[:, self.free]]))
        slopes: Floats = (values[:, 1:] - values[:, :1]) / steps[self.free]
        return slopes

    def _least_squares(self) -> None:
        def at(moved: Any) -> Floats:
            point = self.point.copy()
            point[self.free] = moved
            return point

        if self.free.any():
            found = least_squares(
                lambda moved: self._penalised(at(moved)[:, None])[:, 0],
                self.point[self.free],
                lambda moved: self._slopes(at(moved)),
                bounds=(0, 1),
                ftol=2e-4,
                xtol=1e-4,
                max_nfev=40,
            )
            self.point = at(found.x)
