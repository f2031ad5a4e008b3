"""Weight inheritance: a child starts from its parent's weights, resized to its own shape.

Each axis of each tensor is a run of named groups of units, such as a layer's cells once per gate.
A group shrinks by keeping its strongest units, and grows by adding fresh units that nothing listens
to yet, which leaves the parent's function as it was.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from espnet2.asr.decoder.rnn_decoder import RNNDecoder
from espnet2.asr.encoder.rnn_encoder import RNNEncoder
from espnet2.legacy.nets.pytorch_backend.rnn.attentions import AttLoc
from torch import Tensor

from espnet_dies.asr.model import Model

type Axis = list[tuple[str, int]]  # (group, size)

TAPS = "taps"  # A convolution's kernel, which stays centred.
# An added LSTM layer passes its input on at this scale, where tanh is nearly straight.
PASS_SCALE = 0.3
OPEN_GATE = 4.0


@dataclass(frozen=True)
class Layout:
    """A tensor's first axis makes units; its others read them."""

    axes: list[Axis]
    role: str  # The same in parent and child, even where a layer has moved.
    is_table: bool = False  # An embedding, which makes units along its second axis.


def _cell(prefix: str, suffix: str, role: str, reads: Axis, units: int, gates: int) -> Any:
    state = [(role, units)]
    for name, axes in {
        "weight_ih": [state * gates, reads],
        "weight_hh": [state * gates, state],
        "bias_ih": [state * gates],
        "bias_hh": [state * gates],
    }.items():
        yield f"{prefix}.{name}{suffix}", Layout(axes, f"{role}.{name}")


def _linear(name: str, makes: Axis, reads: Axis, role: str | None = None) -> Any:
    yield f"{name}.weight", Layout([makes, reads], f"{role or name}.weight")
    yield f"{name}.bias", Layout([makes], f"{role or name}.bias")


def _is_projected(model: Model) -> bool:
    return isinstance(model.encoder, RNNEncoder) and model.encoder.use_projection


def _encoder(stack: Any, shared: int) -> Iterator[tuple[str, Layout]]:
    """Layers from the `shared`-th on have no counterpart, except the last."""
    name = "birnn" if stack.bidir else "rnn"
    reads = [("input", getattr(stack, f"{name}0").input_size)]
    for layer in range(stack.elayers):
        is_last = layer == stack.elayers - 1
        role = "last" if is_last and shared else f"layer{layer}"
        states, prefix = [], f"encoder.enc.0.{name}{layer}"
        for suffix in ("_l0", "_l0_reverse")[: 1 + stack.bidir]:
            gates = 4 if "lstm" in stack.typ else 3
            yield from _cell(prefix, suffix, role + suffix, reads, stack.cdim, gates)
            states.append((role + suffix, stack.cdim))
        # Layers without a counterpart make the same units as the one before them.
        group = "encoded" if is_last else f"projection{min(layer, shared - 1)}"
        reads = [(group, getattr(stack, f"bt{layer}").out_features)]
        yield from _linear(f"encoder.enc.0.bt{layer}", reads, states, role)


def _decoder(decoder: Any, encoded: Axis) -> Iterator[tuple[str, Layout]]:
    tokens, units = [("tokens", decoder.odim)], decoder.dunits
    reads = [("embedding", units)]
    yield "decoder.embed.weight", Layout([tokens, reads], "embed", is_table=True)
    reads = reads + encoded
    for layer in range(decoder.dlayers):
        gates = 4 if decoder.dtype == "lstm" else 3
        yield from _cell(f"decoder.decoder.{layer}", "", f"decoder{layer}", reads, units, gates)
        reads = [(f"decoder{layer}", units)]
    yield from _linear("decoder.output", tokens, reads + encoded * decoder.context_residual)
    if isinstance(att := decoder.att_list[0], AttLoc):
        inner, channels = [("attention", att.att_dim)], [("channels", att.loc_conv.out_channels)]
        yield from _linear("decoder.att_list.0.mlp_enc", inner, encoded)
        yield from _linear("decoder.att_list.0.mlp_dec", inner, [("decoder0", units)])
        yield from _linear("decoder.att_list.0.mlp_att", inner, channels)
        yield from _linear("decoder.att_list.0.gvec", [("energy", 1)], inner)
        axes = [channels, [("one", 1)], [("one", 1)], [(TAPS, att.loc_conv.kernel_size[1])]]
        yield "decoder.att_list.0.loc_conv.weight", Layout(axes, "loc_conv")


def _layouts(model: Model, other: Model) -> dict[str, Layout]:
    """Tensors outside the RNN family keep their leading units."""
    known: dict[str, Layout] = {}
    encoded = [("leading", (model.postencoder or model.encoder).output_size())]
    if all(_is_projected(m) and m.postencoder is None for m in (model, other)) and all(
        m.decoder is None or _is_known_decoder(m) for m in (model, other)
    ):
        shared = min(m.encoder.enc[0].elayers for m in (model, other)) - 1
        known |= _encoder(model.encoder.enc[0], shared)
        encoded = [("encoded", encoded[0][1])]
        if model.ctc is not None:
            known |= _linear("ctc.ctc_lo", [("tokens", model.vocab_size)], encoded)
    if _is_known_decoder(model) and _is_known_decoder(other):
        known |= _decoder(model.decoder, encoded)
    layouts = {}
    for name, tensor in model.state_dict().items():
        axes = [[("leading" if i < 2 else TAPS, size)] for i, size in enumerate(tensor.shape)]
        if re.search(r"pointwise_conv1|channel_proj1", name):  # Two halves, one gating the other.
            axes[0] = [("leading", len(tensor) // 2)] * 2
        if re.search(r"merge_proj\.weight", name):
            axes[1] = [("leading", tensor.size(1) // 2)] * 2
        if re.search(r"depthwise_conv_fusion", name):
            axes[0] = [("leading", len(tensor) // 2)] * 2
        layouts[name] = known.get(name, Layout(axes, name))
    return layouts


def _is_known_decoder(model: Model) -> bool:
    return isinstance(model.decoder, RNNDecoder) and isinstance(model.decoder.att_list[0], AttLoc)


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
def inherit(child: Model, parent: Model) -> None:
    """Overwrite the freshly initialised `child` with all that `parent` has a counterpart for."""
    old, new = parent.state_dict(), child.state_dict()
    old_layouts = _layouts(parent, child)
    by_role = {layout.role: name for name, layout in old_layouts.items()}
    strengths = _strengths(old, old_layouts)
    for name, layout in _layouts(child, parent).items():
        source = by_role.get(layout.role)
        if source is None or name.startswith(("frontend.", "normalize.")):
            continue
        if (tensor := new[name]).dim() != old[source].dim() or not tensor.dim():
            continue
        pairs = zip(layout.axes, old_layouts[source].axes, strict=True)
        targets, sources = zip(*(_places(a, b, strengths) for a, b in pairs), strict=True)
        if not layout.is_table:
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
    if _is_projected(child) and _is_projected(parent) and child.encoder.rnn_type == "lstm":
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
    if _is_known_decoder(child) and _is_known_decoder(parent) and child.decoder.dtype == "lstm":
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
