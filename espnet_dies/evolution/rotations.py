"""The rotations of a correlated mutation: an angle for each pair of n genes.

Equation numbers are those of the phoneme paper (docs/strategies.md). With 3,000 genes, each child
mutates and applies 4.5 million angles. Three things make that quick:

- The pairs (i, j) with one sum i + j share no gene, so they turn side by side in vector registers.
  Pairs that do share a gene keep their order in Eq. 6, so the product is the same.
- A child's angles are never stored. Their noise is a function of its key and of the pair, and is
  computed again for the children that become parents.
- The logarithm, sine and cosine are polynomials, since numba does not vectorise libm's.

Angles are in whole turns, ordered by i + j and then by i.
"""

import math

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from espnet_dies.evolution.compiled import compiled

type Floats = NDArray[np.float32]
type Keys = NDArray[np.uint64]

# Highest power first, for Horner's rule: sin(πx)/x and cos(πx) in x², and log((1+x)/(1-x))/x.
SINE, COSINE = (
    tuple(float32((-1) ** (p // 2) * math.pi**p / math.factorial(p)) for p in range(top, -1, -2))
    for top in (11, 12)
)
LOGARITHM = tuple(float32(2 / power) for power in (9, 7, 5, 3, 1))
ROOT_HALF_BITS = int(float32(math.sqrt(0.5)).view(np.int32))
STRIDE = uint64(0x9E3779B97F4A7C15)  # SplitMix64 adds this to its state for each output.
# Rows are padded to this many floats, which spares the vector loops a scalar tail.
PADDING = 64


@compiled
def _polynomial(coefficients: tuple[float32, ...], x: float32) -> float32:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@compiled
def _sine_cosine(turns: float32) -> tuple[float32, float32]:
    x = turns - np.rint(turns)
    sine, cosine = x * _polynomial(SINE, x * x), _polynomial(COSINE, x * x)  # Of half the angle.
    return float32(2) * sine * cosine, float32(1) - float32(2) * sine * sine


@compiled
def _logarithm(x: float32) -> float32:
    bits = float32(x).view(np.int32)
    exponent = np.int32(bits - ROOT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(float32)  # Between √½ and √2.
    y = (mantissa - float32(1)) / (mantissa + float32(1))
    return float32(np.int32(exponent)) * float32(math.log(2)) + y * _polynomial(LOGARITHM, y * y)


@compiled
def _fill_normal(first: Floats, second: Floats, key: uint64) -> None:
    """Box–Muller on the outputs of SplitMix64 seeded with `key`."""
    for k in range(len(first)):
        bits = key + uint64(k + 1) * STRIDE
        bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
        bits ^= bits >> uint64(31)
        uniform = (float32(np.int32(bits >> uint64(33))) + float32(0.5)) * float32(2.0**-31)
        radius = np.sqrt(np.abs(float32(2) * _logarithm(uniform)))
        sine, cosine = _sine_cosine(float32(np.int32(bits)) * float32(2.0**-32))
        first[k], second[k] = radius * cosine, radius * sine


@compiled
def _draw(noise: Floats, count: int, key: uint64, place: int) -> None:
    """`count` standard normal values for the angles from `place` on, out of the key's stream."""
    half = -(-count // PADDING) * PADDING // 2
    # Padding draws past `count`, so each row of angles starts well clear of the one before.
    start = key + uint64(place * PADDING) * STRIDE
    _fill_normal(noise[:half], noise[half : 2 * half], start)


@compiled
def _pairs(size: int, total: int) -> tuple[int, int]:
    """The least i among the pairs i < j with i + j = `total`, and how many there are."""
    first = max(0, total - size + 1)
    return first, (total + 1) // 2 - first


@compiled
def _turn(left: Floats, right: Floats, angles: Floats, noise: Floats, spread: float32) -> None:
    last = uint64(len(left) - 1)
    for k in range(uint64(len(left))):
        sine, cosine = _sine_cosine(angles[k] + spread * noise[k])  # Eq. 3
        a, b = left[k], right[last - k]
        left[k], right[last - k] = cosine * a - sine * b, sine * a + cosine * b  # Eq. 7


@compiled
def rotate(steps: Floats, angles: Floats, keys: Keys, spread: float32) -> None:
    """Eq. 6, in place: turn each row by `angles`, mutated by `spread` times its key's noise."""
    size, end = steps.shape[1], len(angles)
    noise = np.empty(size + PADDING, float32)
    for total in range(2 * size - 3, 0, -1):  # The product's last factor acts first.
        first, count = _pairs(size, total)
        end -= count
        top = total - first + 1
        for child in range(len(steps)):
            _draw(noise, count, keys[child], end)
            left, right = steps[child, first : first + count], steps[child, top - count : top]
            _turn(left, right, angles[end : end + count], noise, spread)


@compiled
def inherit(angles: Floats, size: int, keys: Keys, spread: float32) -> None:
    """Move `angles` to the mean of those that `rotate` gave the children with these keys."""
    noise, share = np.empty(size + PADDING, float32), spread / float32(len(keys))
    place = 0
    for total in range(1, 2 * size - 2):
        count = _pairs(size, total)[1]
        row = angles[place : place + count]
        for key in keys:
            _draw(noise, count, key, place)
            for k in range(count):
                angle = row[k] + share * noise[k]
                row[k] = angle - np.rint(angle)
        place += count
