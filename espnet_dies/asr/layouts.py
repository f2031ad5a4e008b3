"""What the axes of a model's tensors stand for.

Each axis is a run of named groups of units, such as a layer's cells once per gate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from espnet2.asr.decoder.rnn_decoder import RNNDecoder
from espnet2.asr.encoder.rnn_encoder import RNNEncoder
from espnet2.legacy.nets.pytorch_backend.rnn.attentions import AttLoc

from espnet_dies.asr.model import Model
from espnet_dies.asr.teaching import output_size

type Axis = list[tuple[str, int]]  # (group, size)

TAPS = "taps"  # A convolution's kernel, which stays centred.
HEADED = ("linear_q", "linear_k", "linear_v", "linear_pos", "linear_out")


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


def is_projected(model: Model) -> bool:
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


def _axes(model: Model, name: str, shape: Sequence[int]) -> list[Axis]:
    """Outside the RNN family. Units without a group of their own keep their leading ones."""
    axes = [[("leading" if i < 2 else TAPS, size)] for i, size in enumerate(shape)]
    owner, _, part = name.rpartition(".")[0].rpartition(".")
    is_matrix = len(shape) > 1
    # Two halves: one gates the other, or each comes from its own branch.
    if part in ("pointwise_conv1", "depthwise_conv_fusion") or owner.endswith("channel_proj1"):
        axes[0] = [("leading", shape[0] // 2)] * 2
    elif part == "merge_proj" and is_matrix:
        axes[1] = [("leading", shape[1] // 2)] * 2
    elif part == "w_1" or (part == "w_2" and is_matrix):
        axes[part == "w_2"] = [(owner, shape[part == "w_2"])]
    elif part in HEADED and (heads := getattr(model.get_submodule(owner), "h", 0)):
        axis, carries_values = int(part == "linear_out"), part in ("linear_v", "linear_out")
        groups = [f"{owner}{n}" if carries_values else "leading" for n in range(heads)]
        if axis < len(shape):
            axes[axis] = [(group, shape[axis] // heads) for group in groups]
    return axes


def layouts_of(model: Model, other: Model) -> dict[str, Layout]:
    """By tensor name. The RNN family is known in detail where both models belong to it."""
    known: dict[str, Layout] = {}
    encoded = [("leading", output_size(model))]
    if all(is_projected(m) and m.postencoder is None for m in (model, other)) and all(
        m.decoder is None or is_known_decoder(m) for m in (model, other)
    ):
        shared = min(m.encoder.enc[0].elayers for m in (model, other)) - 1
        known |= _encoder(model.encoder.enc[0], shared)
        encoded = [("encoded", encoded[0][1])]
        if model.ctc is not None:
            known |= _linear("ctc.ctc_lo", [("tokens", model.vocab_size)], encoded)
    if is_known_decoder(model) and is_known_decoder(other):
        known |= _decoder(model.decoder, encoded)
    layouts = {}
    for name, tensor in model.state_dict().items():
        layouts[name] = known.get(name) or Layout(_axes(model, name, tensor.shape), name)
    return layouts


def is_known_decoder(model: Model) -> bool:
    return isinstance(model.decoder, RNNDecoder) and isinstance(model.decoder.att_list[0], AttLoc)
