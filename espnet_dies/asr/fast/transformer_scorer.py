"""ESPnet's Transformer decoder, a token at a time, for all the hypotheses of many utterances.

Stock projects the encoder's output and the earlier tokens again for each hypothesis at each step.
Here their keys and values are kept.
"""

from typing import Any

import numpy as np
import torch
from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from espnet_dies.asr.fast.simd import Array, array


def _heads(attention: Any, x: Tensor) -> Tensor:
    """(batch, time, width) to (batch, heads, time, width of a head)."""
    return torch.unflatten(x, 2, (attention.h, -1)).transpose(1, 2)


def _memory(attention: Any, x: Tensor) -> Tensor:
    keys = attention.k_norm(_heads(attention, attention.linear_k(x)))
    return torch.stack([keys, _heads(attention, attention.linear_v(x))])


def _attend(attention: Any, x: Tensor, memory: Tensor, mask: Tensor | None = None) -> Any:
    queries = attention.q_norm(_heads(attention, attention.linear_q(x)))
    mixed = scaled_dot_product_attention(queries, memory[0], memory[1], mask)
    return attention.linear_out(mixed.transpose(1, 2).flatten(2))


class TransformerScorer:
    @staticmethod
    def scores(decoder: Any) -> bool:
        return (
            type(decoder) is TransformerDecoder
            and decoder.normalize_before
            and not decoder.decoders[0].concat_after
        )

    def __init__(self, decoder: Any, encoded: Tensor, frames: Array) -> None:
        self.decoder, self.step = decoder, 0
        self.heard = [_memory(layer.src_attn, encoded) for layer in decoder.decoders]
        self.said = [memory[..., :0, :] for memory in self.heard]
        self.mask = torch.arange(encoded.size(1)) < torch.from_numpy(frames)[:, None, None, None]

    def score(self, utterances: Array, last: Array) -> Array:
        active, firsts, group = np.unique(utterances, return_index=True, return_inverse=True)
        rank = np.arange(len(group)) - firsts[group]
        embedding, positions = self.decoder.embed
        positions.extend_pe(torch.empty(1, self.step + 1))
        x = embedding(torch.from_numpy(last)) * positions.xscale + positions.pe[0, self.step]
        for number, layer in enumerate(self.decoder.decoders):
            token = layer.norm1(x)[:, None]
            self.said[number] = torch.cat([self.said[number], _memory(layer.self_attn, token)], 3)
            x = x + _attend(layer.self_attn, token, self.said[number])[:, 0]
            # An utterance's hypotheses ask together, as if they were steps of one sequence.
            asking = x.new_zeros(len(active), rank.max() + 1, x.size(1))
            asking[group, rank] = layer.norm2(x)
            heard, mask = self.heard[number][:, active], self.mask[active]
            x = x + _attend(layer.src_attn, asking, heard, mask)[group, rank]
            x = x + layer.feed_forward(layer.norm3(x))
        self.step += 1
        return array(self.decoder.output_layer(self.decoder.after_norm(x)).log_softmax(1))

    def keep(self, parents: Array, tokens: Array) -> None:
        self.said = [memory.index_select(1, torch.from_numpy(parents)) for memory in self.said]
