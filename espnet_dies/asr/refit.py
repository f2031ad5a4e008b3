"""Making up for the units that a narrower child drops.

A layer's dropped inputs are regressed on its kept ones, over the parent's activations on some
speech, and the weights that read them move to their predictors.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from espnet_dies.asr.batches import Batch
from espnet_dies.asr.model import Model, evaluating

RIDGE = 0.01


def _inputs(module: nn.Module, given: tuple[Any, ...], output: Any) -> Iterator[tuple[str, Tensor]]:
    """Each weight of a module, with the rows that it multiplies."""
    if isinstance(module, nn.Linear):
        yield "weight", given[0]
    elif isinstance(module, nn.Conv1d) and module.kernel_size == (1,) and module.groups == 1:
        yield "weight", given[0].mT
    elif isinstance(module, nn.RNNCellBase):
        yield "weight_ih", given[0]
        yield "weight_hh", output[0] if isinstance(output, tuple) else output
    elif isinstance(module, nn.RNNBase) and module.num_layers == 1:
        states = output[0].data.chunk(1 + module.bidirectional, dim=-1)
        for suffix, state in zip(("_l0", "_l0_reverse"), states, strict=False):
            yield f"weight_ih{suffix}", given[0].data
            yield f"weight_hh{suffix}", state


def second_moments(
    model: Model, names: Collection[str], batches: Iterable[Batch]
) -> dict[str, Tensor]:
    """For each named weight, the sum of x xᵀ over its inputs x, each with a 1 appended."""
    sums: dict[str, Any] = {}

    def add(prefix: str, module: nn.Module, given: tuple[Any, ...], output: Any) -> None:
        for name, x in _inputs(module, given, output):
            if (name := f"{prefix}.{name}") in names:
                rows = nn.functional.pad(x.reshape(-1, x.size(-1)), (0, 1), value=1)
                sums[name] = sums.get(name, 0) + rows.T @ rows

    with ExitStack() as hooks, evaluating(model):
        for prefix in {name.rpartition(".")[0] for name in names}:
            module = model.get_submodule(prefix)
            hooks.enter_context(module.register_forward_hook(partial(add, prefix)))
        for batch in batches:
            model(*batch.tensors)
    return sums


def fold_in(weight: Tensor, bias: Tensor | None, kept: Tensor, moments: Tensor) -> None:
    """Changes `bias` and the `kept` columns of `weight` so that the others can go."""
    matrix, width = weight.view(len(weight), -1), len(moments) - 1
    is_dropped = torch.ones(width, dtype=torch.bool).index_fill(0, kept, False)
    known = kept if bias is None else torch.cat([kept, torch.tensor([width])])
    gram, cross = moments[known][:, known].double(), moments[known, :width][:, is_dropped].double()
    gram.diagonal()[: len(kept)] += RIDGE * gram.diagonal()[: len(kept)].mean() + 1e-9
    change = matrix[:, is_dropped] @ torch.linalg.solve(gram, cross).T.float()
    matrix[:, kept] += change[:, : len(kept)]
    if bias is not None:
        bias += change[:, -1]
