"""The log-loss of an additive model, with its gradient and curvature, in one pass over pixels.

A term is linear between knots, so a pixel touches two parameters of a curve and four of a pair.
"""

import math
from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import Array, kernel

NEGLIGIBLE_CURVATURE = 1e-4  # most pixels are surely no storm, and only slow a step down


class Basis(NamedTuple):
    """Parameter 0 is the intercept. A curve is a pair whose second side has one knot."""

    features: Array  # (term, side)
    places: Array  # (term, side, bin): where the bin lies among that side's knots
    knots: Array  # (term, side)
    starts: Array  # (term + 1): its first parameter


@kernel
def loss_and_slopes(
    bins: Array, labels: Array, weights: Array, basis: Basis, parameters: Array
) -> tuple[float, Array, Array]:
    """`bins` are over (pixel, feature). Only the upper triangle of the curvature is filled."""
    features, places, knots, starts = basis
    loss, gradient = 0.0, np.zeros(parameters.size)
    curvature = np.zeros((parameters.size, parameters.size))
    touched, shares = np.zeros(1 + 4 * len(knots), np.uint32), np.ones(1 + 4 * len(knots))
    for pixel in range(len(bins)):
        count = 1
        for term in range(len(knots)):
            down = places[term, 0, bins[pixel, features[term, 0]]]
            if knots[term, 1] == 1:
                touched[count] = starts[term] + int(down)
                touched[count + 1] = touched[count] + 1
                shares[count], shares[count + 1] = 1 - (down - int(down)), down - int(down)
                count += 2
                continue
            across = places[term, 1, bins[pixel, features[term, 1]]]
            for row in range(int(down), int(down) + 2):
                for column in range(int(across), int(across) + 2):
                    touched[count] = starts[term] + row * knots[term, 1] + column
                    shares[count] = (1 - abs(down - row)) * (1 - abs(across - column))
                    count += 1
        logit = 0.0
        for one in range(count):
            logit += parameters[touched[one]] * shares[one]
        small = math.exp(-abs(logit))
        chance = (1 if logit > 0 else small) / (1 + small)
        loss += weights[pixel] * (math.log(1 + small) + max(logit, 0) - labels[pixel] * logit)
        for one in range(count):
            gradient[touched[one]] += weights[pixel] * (chance - labels[pixel]) * shares[one]
        bend = weights[pixel] * chance * (1 - chance)
        for one in range(count if bend > NEGLIGIBLE_CURVATURE else 0):
            share, line = bend * shares[one], touched[one]
            for other in range(one, count):
                curvature[line, touched[other]] += share * shares[other]
    return loss, gradient, curvature
