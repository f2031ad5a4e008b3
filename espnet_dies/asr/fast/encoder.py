"""ESPnet's projected LSTM encoder, without `PackedSequence`, which misses oneDNN on a CPU."""

from typing import Any

import numpy as np
import torch
from espnet2.asr.encoder.rnn_encoder import RNNEncoder
from torch.nn.functional import dropout

from espnet_dies.asr.fast.lstm import lstm
from espnet_dies.asr.fast.packing import Packing, take


class FastRNNEncoder(RNNEncoder):
    """Unlike stock's, its dropout is off in evaluation."""

    @staticmethod
    def replaces(module: Any) -> bool:
        return type(module) is RNNEncoder and module.use_projection and module.rnn_type == "lstm"

    def forward(
        self, xs_pad: torch.Tensor, ilens: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        stack, lengths = self.enc[0], ilens.numpy()
        packing = Packing.of(lengths)
        x = packing.pack(xs_pad)
        for layer in range(stack.elayers):
            rnn = getattr(stack, f"{'birnn' if stack.bidir else 'rnn'}{layer}")
            x = lstm(x, packing.offsets, rnn.all_weights)
            if (stride := stack.subsample[layer + 1]) > 1:
                lengths = np.maximum((lengths + 1) // stride, 1)
                dense, packing = packing, Packing.of(lengths, packing.order)
                x = take(x, dense.offsets[packing.step * stride] + packing.rank)
            x = getattr(stack, f"bt{layer}")(x)
            if layer < stack.elayers - 1:
                x = torch.tanh(dropout(x, stack.dropout, self.training))
        out = packing.unpack(x, int(lengths.max()))
        return out, torch.from_numpy(lengths), None
