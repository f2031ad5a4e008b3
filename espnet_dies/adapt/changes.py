"""What may change by gradient. Each part is a linear map from free values to `Offsets`.

The maps are scaled so that one learning rate and one prior suit them all.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import (
    BIAS,
    MATRIX,
    OUTPUT_BIAS,
    OUTPUT_MATRIX,
    WEIGHT,
    Offsets,
    added,
)
from espnet_dies.adapt.method import Part

type Values = dict[str, Tensor]

BLOCKS = 4
SCALES = {
    "bias": 1.0,
    "diagonal": 1.0,
    "block": 0.1,
    "full": 0.1,
    "voices": 20.0,
    "clusters": 20.0,
    OUTPUT_BIAS: 1.0,
    OUTPUT_MATRIX: 0.1,
    WEIGHT: 0.1,
}


def _smoother(width: int, bands: float) -> Tensor:
    """Row i averages the bands around i, with a Gaussian of this deviation."""
    if not bands:
        return torch.eye(width)
    places = torch.arange(width)
    return (-0.5 * ((places[:, None] - places) / bands) ** 2).softmax(1)


class Changes:
    def __init__(
        self,
        model: Adaptable,
        parts: Sequence[Part],
        smoothing: float,
        inputs: Tensor,
        voices: Mapping[str, Tensor],
    ) -> None:
        """`inputs` are normalised frames, which give the transform its origin and units."""
        width, self._voices = inputs.size(1), voices
        self._mean, self._spread = (
            inputs.mean(0),
            inputs.std(0).clamp(min=0.1 * inputs.std().item()),
        )
        self._smoother = _smoother(width, smoothing if model.spectra else 0)
        block = torch.arange(width) * BLOCKS // width
        self._blocks = block[:, None] == block
        shapes: dict[str, Sequence[int]] = {}
        for part in parts:
            if part in ("bias", "diagonal", "block", "full"):
                shapes["bias"] = [width]
            if part in ("diagonal", "block", "full"):
                shapes["diagonal"] = [width]
            if part in ("block", "full"):
                shapes[part] = [width, width]
            if part in ("voices", "clusters"):
                shapes[part] = [len(voices[part])]
            if part == "output":
                size = model.encoder.output_size()
                shapes |= {OUTPUT_MATRIX: [size, size], OUTPUT_BIAS: [size]}
            if part == "weights":
                shapes |= {name: weight.shape for name, weight in model.weights().items()}
        self._shapes = shapes

    def zeros(self) -> Values:
        return {key: torch.zeros(shape, requires_grad=True) for key, shape in self._shapes.items()}

    def offsets(self, values: Values) -> Offsets:
        return added(self._offsets(key, value) for key, value in values.items())

    def _offsets(self, key: str, value: Tensor) -> Offsets:
        value, smoother = value * SCALES[WEIGHT if key.startswith(WEIGHT) else key], self._smoother
        if key == "bias":
            return {BIAS: self._spread * (smoother @ value)}
        if key in ("voices", "clusters"):
            mixed = torch.tensordot(value, self._voices[key], 1)
            return {MATRIX: mixed[:, :-1], BIAS: mixed[:, -1]}
        if key in ("diagonal", "block", "full"):
            matrix = (
                (smoother @ value).diag() if key == "diagonal" else smoother @ value @ smoother.T
            )
            matrix = matrix * self._blocks if key == "block" else matrix
            matrix = self._spread[:, None] * matrix / self._spread
            return {MATRIX: matrix, BIAS: -matrix @ self._mean}
        return {key: value}
