"""Muon (Jordan et al. 2024) for the hidden weight matrices, with AdamW for the rest.

Torch's own Muon takes matrices only and orthogonalises them one by one. Here they share one
optimiser with the other weights, so ESPnet's schedulers apply, and equal shapes share each product.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ, STEPS = (3.4445, -4.7750, 2.0315), 5
ADAMW_RMS = 0.2  # Updates are scaled to AdamW's size, so that one learning rate serves both.
SMALLEST_SIDE = 16


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in a stack towards 1."""
    is_tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if is_tall else matrices
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).contiguous()
    a, b, c = NEWTON_SCHULZ
    for _ in range(STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


def _is_hidden(name: str, weight: Tensor) -> bool:
    outer = any(part in name for part in ("embed", "ctc_lo", "decoder.output"))
    return weight.dim() == 2 and min(weight.shape) >= SMALLEST_SIDE and not outer


class Muon(torch.optim.AdamW):
    def __init__(self, model: torch.nn.Module, dtype: torch.dtype, **options: Any) -> None:
        super().__init__(model.parameters(), **options)
        # Gradients can underflow float16.
        self._dtype = torch.bfloat16 if dtype == torch.float16 else dtype
        self._stacks: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for name, weight in model.named_parameters():
            if _is_hidden(name, weight):
                self._stacks[weight.shape].append(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for shape, stack in self._stacks.items():
            weights, directions = [], []
            for weight in stack:
                if (gradient := weight.grad) is not None:
                    velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                    directions.append(
                        gradient.lerp(velocity.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                    )
                    weights.append(weight)
                    weight.grad = None  # AdamW passes over it.
            if weights:
                updates = orthogonalise(torch.stack(directions).to(self._dtype))
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - rate * decay).sub_(
                        update, alpha=rate * ADAMW_RMS * max(shape) ** 0.5
                    )
        super().step()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Adam's own would look for a step count in every weight's state.
        torch.optim.Optimizer.__setstate__(self, state)
