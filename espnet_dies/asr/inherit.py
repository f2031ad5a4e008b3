"""Weight inheritance: a child starts from its parent's weights, resized to its own shape.

A group of units shrinks by keeping its strongest, and grows by adding fresh units that nothing
listens to yet, which leaves the parent's function as it was.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from espnet_dies.asr.batches import Batch
from espnet_dies.asr.layouts import TAPS, Axis, Layout, is_known_decoder, is_projected, layouts_of
from espnet_dies.asr.model import Model
from espnet_dies.asr.refit import fold_in, second_moments

# An added LSTM layer passes its input on at this scale, where tanh is nearly straight.
PASS_SCALE = 0.3
OPEN_GATE = 4.0


def _strengths(weights: dict[str, Tensor], layouts: dict[str, Layout]) -> dict[str, Tensor]:
    """For each unit, the size of the weights that read it times that of those that drive it."""
    sums: dict[str, list[Any]] = defaultdict(lambda: [1e-12, 1e-12])
    for name, layout in layouts.items():
        if weights[name].dim() < 2:
            continue
        for number, axis in enumerate(layout.axes[:2]):
            energy = weights[name].float().square().movedim(number, 0).flatten(1).sum(1)
            for (group, _), part in zip(axis, energy.split([n for _, n in axis]), strict=True):
                if group not in ("leading", "input", "tokens"):
                    side = int(bool(number) != layout.is_table)
                    sums[group][side] = sums[group][side] + part
    return {group: driven * read for group, (driven, read) in sums.items()}


def _places(new: Axis, old: Axis, strengths: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Where along an axis the kept units go, and where they come from."""
    targets, sources, new_start, old_start = [], [], 0, 0
    for (_, size), (group, had) in zip(new, old, strict=False):
        target = source = torch.arange(min(size, had))
        if group == TAPS:
            target, source = target + max(size - had, 0) // 2, source + max(had - size, 0) // 2
        elif size < had and group in strengths:
            source = strengths[group].argsort(descending=True, stable=True)[:size].sort().values
        targets.append(new_start + target)
        sources.append(old_start + source)
        new_start, old_start = new_start + size, old_start + had
    return torch.cat(targets), torch.cat(sources)


def _grid(indices: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(index.view(-1, *[1] * (len(indices) - 1 - i)) for i, index in enumerate(indices))


@torch.no_grad()
def inherit(child: Model, parent: Model, speech: Sequence[Batch] = ()) -> None:
    """Overwrite the freshly initialised `child` with all that `parent` has a counterpart for.

    With `speech`, what is kept makes up for what is dropped. That needs the parent's stock modules.
    """
    old, new = {k: v.clone() for k, v in parent.state_dict().items()}, child.state_dict()
    old_layouts = layouts_of(parent, child)
    by_role = {layout.role: name for name, layout in old_layouts.items()}
    strengths = _strengths(old, old_layouts)
    moves, narrowed = [], {}
    for name, layout in layouts_of(child, parent).items():
        source = by_role.get(layout.role)
        if source is None or name.startswith(("frontend.", "normalize.")):
            continue
        if (tensor := new[name]).dim() != old[source].dim() or not tensor.dim():
            continue
        pairs = zip(layout.axes, old_layouts[source].axes, strict=True)
        targets, sources = zip(*(_places(a, b, strengths) for a, b in pairs), strict=True)
        moves.append((tensor, source, layout.is_table, targets, sources))
        if tensor.dim() > 1 and len(sources[1]) < old[source].size(1):
            narrowed[source] = sources[1]
    for name, moments in second_moments(parent, narrowed, speech if narrowed else ()).items():
        fold_in(old[name], old.get(name.replace(".weight", ".bias")), narrowed[name], moments)
    for tensor, source, is_table, targets, sources in moves:
        if not is_table:
            tensor[targets[0]] = 0
        tensor[_grid(list(targets))] = old[source][_grid(list(sources))].to(tensor)
    _mute_added_layers(child, parent)


def _pass_through(cells: list[list[Tensor]], width: int) -> int:
    """Make LSTM cells copy their first `width` inputs, scaled down. Returns how many they copy."""
    done = 0
    for w_in, w_h, b_in, b_h in cells:
        units = w_h.size(1)
        count = min(units, width - done)
        for tensor in (w_in, w_h, b_in, b_h):
            tensor.view(4, units, -1)[:, :count] = 0
        b_in.view(4, units)[:, :count] = torch.tensor([[1], [-1], [0], [1]]) * OPEN_GATE
        w_in.view(4, units, -1)[2, :count, done : done + count] = PASS_SCALE * torch.eye(count)
        done += count
    return done


def _mute_added_layers(child: Model, parent: Model) -> None:
    """Make the layers that the parent lacks pass their input on."""
    gain = PASS_SCALE * torch.sigmoid(torch.tensor(OPEN_GATE)).item() ** 2
    if is_projected(child) and is_projected(parent) and child.encoder.rnn_type == "lstm":
        stack, had = child.encoder.enc[0], parent.encoder.enc[0].elayers
        name = "birnn" if stack.bidir else "rnn"
        for layer in range(had - 1, stack.elayers - 1) if had > 1 else ():
            projection = getattr(stack, f"bt{layer}")
            width = projection.out_features
            count = _pass_through(getattr(stack, f"{name}{layer}").all_weights, width)
            projection.weight.zero_()[:count, :count] = torch.eye(count) / gain
            projection.bias.zero_()
            # The tanh after the projection must be nearly straight too.
            projection.weight.mul_(PASS_SCALE)
        for layer in range(had, stack.elayers) if had > 1 else ():
            for w_in, *_ in getattr(stack, f"{name}{layer}").all_weights:
                w_in.div_(PASS_SCALE)
    if is_known_decoder(child) and is_known_decoder(parent) and child.decoder.dtype == "lstm":
        decoder = child.decoder
        added = decoder.decoder[parent.decoder.dlayers :]
        for number, cell in enumerate(added):
            _pass_through([list(cell.parameters())], decoder.dunits)
            if number:
                cell.weight_ih.div_(gain)
        if len(added):
            decoder.output.weight[:, : decoder.dunits] /= gain
    # A residual block adds nothing while its branches end in zeros.
    known = parent.state_dict()
    for name, tensor in child.state_dict().items():
        ends = r"\.(linear_out|w_2|pointwise_conv2|merge_proj)\.(weight|bias)$"
        if name not in known and re.search(ends, name):
            tensor.zero_()
