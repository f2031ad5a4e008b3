"""Genes, and the map between their values and the space that a strategy searches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from espnet_dies.settings import Settings

type Vector = NDArray[np.float64]

# The noise, in steps, added before a whole number is rounded. However narrow the distribution
# becomes, about one child in twenty then tries each neighbouring value.
DITHER = 0.3
LINEAR_UNITS = 5


class Gene(Settings):
    """One unit of the search space is `spread` in log or logit, or a fifth of a linear range."""

    path: str | list[str] = []
    init: Any = None
    range: tuple[float, float] | None = None
    choices: list[Any] = []
    scale: Literal["linear", "log", "logit"] = "linear"
    type: Literal["real", "int", "odd", "choice"] = "real"
    step: int = Field(default=1, ge=1)
    spread: float = Field(default=1, gt=0)
    offset: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "choice":
            if len(self.choices) < 2 or self.range or self.scale != "linear":
                raise ValueError("a choice needs two or more 'choices', and no range or scale")
            if self.init is not None and self.init not in self.choices:
                raise ValueError(f"init {self.init!r} is not one of {self.choices}; add it")
            return self
        if self.range is None or self.range[0] >= self.range[1] or self.choices:
            raise ValueError("give 'range: [low, high]' with low below high, or 'type: choice'")
        low, high = self.range
        if self.scale != "linear" and low <= 0:
            raise ValueError(f"a {self.scale} scale needs a range above 0")
        if self.scale == "logit" and high >= 1:
            raise ValueError("a logit scale needs a range below 1; a linear one may reach it")
        if self.init is None:
            return self
        if isinstance(self.init, bool) or not isinstance(self.init, int | float):
            raise ValueError(f"init {self.init!r} is not a number")
        if not low <= self.init <= high:
            raise ValueError(f"init {self.init:g} is outside [{low:g}, {high:g}]; widen the range")
        if self.type != "real" and self.value(0) != self.init:
            kind = "an odd number" if self.type == "odd" else f"a multiple of {self.step}"
            raise ValueError(f"init {self.init:g} is not {kind}")
        return self

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path

    @property
    def _range(self) -> tuple[float, float]:
        return self.range or (0, len(self.choices) - 1)

    def _warp(self, value: float) -> float:
        if self.scale == "linear":
            return value * LINEAR_UNITS / (self._range[1] - self._range[0])
        return math.log(value / (1 - value) if self.scale == "logit" else value)

    @property
    def _origin(self) -> float:
        return self._warp(self.choices.index(self.init) if self.choices else self.init)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = ((self._warp(end) - self._origin) / self.spread for end in self._range)
        return low, high

    def value(self, position: float, noise: float = 0) -> Any:
        """The value at `position`, where 0 is `init`. `noise` is a standard normal draw."""
        (low, high), x = self._range, self._origin + float(position) * self.spread
        if self.scale == "linear":
            x *= (high - low) / LINEAR_UNITS
        else:
            x = math.exp(x) if self.scale == "log" else 1 / (1 + math.exp(-x))
        if self.type == "real":
            return min(max(float(f"{x:.6g}"), low), high)
        first, step = (1, 2) if self.type == "odd" else (0, self.step)
        count = round((x - first) / step + DITHER * float(noise))
        count = min(max(count, math.ceil((low - first) / step)), int((high - first) // step))
        return self.choices[count] if self.choices else first + count * step


@dataclass(frozen=True)
class Box:
    """Where a strategy may look, and where it starts."""

    start: Vector
    low: Vector
    high: Vector

    def fold(self, points: Vector) -> Vector:
        """Reflect points at the walls, so that none piles up on a bound."""
        width = self.high - self.low
        folded = self.high - np.abs((points - self.low) % (2 * width) - width)
        inside = (self.low <= points) & (points <= self.high)
        return np.where(inside, points, folded.clip(self.low, self.high))

    def slope(self, points: Vector) -> Vector:
        """The derivative of `fold`: -1 after an odd number of reflections, else 1."""
        return np.where((points - self.low) // (self.high - self.low) % 2, -1.0, 1.0)


@dataclass(frozen=True)
class Genome:
    genes: Mapping[str, Gene]

    @property
    def box(self) -> Box:
        low, high = np.array([gene.bounds for gene in self.genes.values()]).reshape(-1, 2).T
        return Box(np.zeros(len(self.genes)), low, high)

    def express(self, vector: Vector, noise: Vector | None = None) -> dict[str, Any]:
        draws = np.zeros(len(vector)) if noise is None else noise
        return {
            name: gene.value(position, draw)
            for (name, gene), position, draw in zip(self.genes.items(), vector, draws, strict=True)
        }

    def by_path(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            path: values[name] + gene.offset if gene.offset else values[name]
            for name, gene in self.genes.items()
            for path in gene.paths
        }
