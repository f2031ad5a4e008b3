"""ESPnet's LSTM decoder with location-aware attention, with its token loop in a kernel."""

from typing import Any, NamedTuple

import numpy as np
import torch
from espnet2.asr.decoder.rnn_decoder import RNNDecoder
from espnet2.legacy.nets.pytorch_backend.rnn.attentions import AttLoc
from torch import Tensor
from torch.nn.functional import linear

from espnet_dies.asr.fast import decoder_kernels
from espnet_dies.asr.fast.attention import Attention
from espnet_dies.asr.fast.decoder_kernels import Cell, Trace
from espnet_dies.asr.fast.lstm import compute_dtype, lstm, pad_gates, pad_to
from espnet_dies.asr.fast.matmul import pack
from espnet_dies.asr.fast.packing import Packing
from espnet_dies.asr.fast.simd import Array, array, round_up


class Operands(NamedTuple):
    """The fields of `Attention`, then those of `Cell`, as tensors padded to whole vectors."""

    keys: Tensor
    values: Tensor
    filters: Tensor
    mixer: Tensor
    scorer: Tensor
    query: Tensor
    context: Tensor
    recurrent: Tensor
    bias: Tensor

    def attention(self) -> Attention:
        return Attention(*(array(tensor.contiguous()) for tensor in self[:5]))

    def cell(self, dtype: torch.dtype) -> Cell:
        query, context, recurrent = (pack(weight.to(dtype).T) for weight in self[5:8])
        return Cell(query, context, recurrent, array(self.bias.view(1, -1)))

    def trace(self, gates: Tensor, keep: Tensor) -> list[Tensor]:
        """The fields of `Trace`, ready to be filled."""
        rows, (_, frames, width) = len(gates), self.values.shape
        seen, old_h, old_c = gates.new_zeros(3, *keep.shape)
        queries, weights = torch.empty(rows, len(self.query)), torch.zeros(rows, frames)
        return [gates, keep, seen, queries, weights, gates.new_zeros(rows, width), old_h, old_c]


def uniform_attention(frames: Array, width: int) -> Array:
    weights: Array = (np.arange(width) < frames[:, None]) / frames[:, None]
    return weights.astype(np.float32)


class _FirstLayer(torch.autograd.Function):
    """Returns the layer's states and the attention contexts."""

    @staticmethod
    def forward(
        ctx: Any, packing: Packing, frames: Array, gates: Tensor, keep: Tensor, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        operands = Operands(*tensors)
        trace, out = operands.trace(gates.clone(), keep), gates.new_zeros(keep.shape)
        trace[0][packing.offsets[-1] :] = 0  # Filler rows take no gradient.
        uniform = uniform_attention(frames[packing.order], operands.keys.size(1))
        layout = (packing.offsets, packing.order, frames, uniform)
        arrays = Trace(*map(array, trace))
        cell = operands.cell(gates.dtype)
        decoder_kernels.forward(operands.attention(), cell, arrays, *layout, array(out))
        ctx.saved = packing, layout, operands, trace
        return out, trace[5].clone()

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        packing, layout, operands, trace = vars(ctx).pop("saved")
        gates, _, seen, queries, weights, contexts, old_h, _ = trace
        d_out, d_contexts = d_outputs[0].contiguous(), d_outputs[1].float().contiguous().clone()
        d_queries, d_bias = gates.new_zeros(queries.shape), torch.zeros(1, gates.size(1))
        gradient = [torch.zeros(tensor.shape) for tensor in operands[:5]]
        query, context, recurrent = (pack(weight.to(gates.dtype)) for weight in operands[5:8])
        decoder_kernels.backward(
            operands.attention(),
            Attention(*map(array, gradient)),
            array(pad_to(operands.mixer.T, operands.filters.size(1)).contiguous()),
            Cell(query, context, recurrent, array(d_bias)),
            Trace(*map(array, trace)),
            *layout,
            array(d_out),
            array(d_contexts),
            array(d_queries),
        )  # type: ignore[call-arg]
        steps = len(packing.offsets) - 1
        gradient[1] = packing.unpack(weights, steps).mT @ packing.unpack(d_contexts, steps)
        d_cell = (d_queries.T @ seen, gates.T @ contexts, gates.T @ old_h, d_bias.T)
        return None, None, gates, None, *gradient, *d_cell


class FastRNNDecoder(RNNDecoder):
    @staticmethod
    def replaces(decoder: Any) -> bool:
        return (
            type(decoder) is RNNDecoder
            and decoder.dtype == "lstm"
            and decoder.num_encs == 1
            and decoder.sampling_probability == 0
            and type(decoder.att_list[0]) is AttLoc
        )

    def operands(self, encoded: Tensor) -> Operands:
        att, cell = self.att_list[0], self.decoder[0]
        adim, width, units = (round_up(n) for n in (att.att_dim, att.eprojs, self.dunits))
        filters = att.loc_conv.weight.flatten(1).T
        with torch.autocast("cpu", enabled=False):
            keys = att.mlp_enc(encoded.float())
        return Operands(
            keys=pad_to(keys, adim),
            values=pad_to(encoded.float(), width),
            filters=pad_to(filters, round_up(filters.size(1))),
            mixer=pad_to(att.mlp_att.weight.T, adim),
            scorer=pad_to(att.gvec.weight + 0 * att.gvec.bias, adim),
            query=pad_to(att.mlp_dec.weight, adim, units),
            context=pad_gates(cell.weight_ih[:, self.dunits :], width),
            recurrent=pad_gates(cell.weight_hh, units),
            bias=pad_gates(cell.bias_ih + cell.bias_hh, 1),
        )

    def token_gates(self, tokens: Tensor) -> Tensor:
        weight = pad_gates(self.decoder[0].weight_ih[:, : self.dunits], self.dunits)
        return linear(self.dropout_emb(self.embed(tokens)), weight).to(compute_dtype())

    def logits(self, top: Tensor, contexts: Tensor) -> Tensor:
        top = self.dropout_dec[-1](top)
        if self.context_residual:
            top = torch.cat([top, contexts[:, : self.att_list[0].eprojs]], dim=1)
        with torch.autocast("cpu", enabled=False):
            logits: Tensor = self.output(top.float())
        return logits

    def forward(
        self, hs_pad: Tensor, hlens: Tensor, ys_in_pad: Tensor, ys_in_lens: Tensor
    ) -> tuple[Tensor, Tensor]:
        packing = Packing.of(ys_in_lens.numpy())
        gates = self.token_gates(packing.pack(ys_in_pad))
        keep = self.dropout_dec[0](torch.ones(len(gates), gates.size(1) // 4))
        z, contexts = _FirstLayer.apply(packing, hlens.numpy(), gates, keep, *self.operands(hs_pad))
        z = z[:, : self.dunits]
        for cell, dropout in zip(self.decoder[1:], self.dropout_dec, strict=False):
            weights = (cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh)
            z = lstm(dropout(z), packing.offsets, [weights])
        return packing.unpack(self.logits(z, contexts), ys_in_pad.size(1)), ys_in_lens
