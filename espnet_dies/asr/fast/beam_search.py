"""ESPnet's joint CTC/attention beam search, batched over utterances and hypotheses."""

from bisect import insort
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from espnet_dies.asr.fast import ctc_prefix, decoder_kernels
from espnet_dies.asr.fast.decoder import FastRNNDecoder, uniform_attention
from espnet_dies.asr.fast.decoder_kernels import Trace
from espnet_dies.asr.fast.simd import Array, array, round_up
from espnet_dies.asr.fast.transformer_scorer import TransformerScorer
from espnet_dies.settings import Decoding

PRE_BEAM_RATIO = 1.5
END_MARGIN, END_LENGTHS = 10, 3  # ESPnet's `end_detect`.


class Hypothesis(NamedTuple):
    tokens: list[int]
    score: float


class _DecoderScorer:
    def __init__(self, decoder: FastRNNDecoder, encoded: Tensor, frames: Array) -> None:
        self.decoder, self.frames, self.operands = decoder, frames, decoder.operands(encoded)
        self.attention, self.cell = self.operands.attention(), self.operands.cell(torch.float32)
        self.gates = decoder.token_gates(torch.arange(decoder.odim))
        self.weights = uniform_attention(frames, encoded.size(1))
        first = torch.zeros(len(frames), round_up(decoder.dunits))
        upper = torch.zeros(len(frames), decoder.dunits)
        self.states = [(first, first.clone()), *[(upper, upper)] * (decoder.dlayers - 1)]

    def score(self, utterances: Array, last: Array) -> Array:
        h, c = self.states[0]
        tensors = self.operands.trace(self.gates[last], torch.ones_like(h))
        trace = Trace(*map(array, tensors))
        decoder_kernels.step(
            self.attention,
            self.cell,
            trace,
            0,
            utterances,
            self.frames,
            self.weights,
            array(h),
            array(c),
        )
        self.weights, top = trace.weights, h[:, : self.decoder.dunits]
        for layer in range(1, self.decoder.dlayers):
            self.states[layer] = self.decoder.decoder[layer](top, self.states[layer])
            top = self.states[layer][0]
        return array(self.decoder.logits(top, torch.from_numpy(trace.contexts)).log_softmax(1))

    def keep(self, parents: Array, tokens: Array) -> None:
        index = torch.from_numpy(parents)
        self.weights = self.weights[parents]
        self.states = [(h.index_select(0, index), c.index_select(0, index)) for h, c in self.states]


class _CTCScorer:
    def __init__(self, logits: Tensor, frames: Array, eos: int) -> None:
        self.posteriors, self.frames, self.eos = array(logits.double().softmax(2)), frames, eos
        self.state = ctc_prefix.initial(self.posteriors)

    def score(self, utterances: Array, last: Array) -> Array:
        self.given = (self.posteriors, self.frames, utterances, last, self.state)
        self.next = ctc_prefix.continuations(*self.given, self.eos)
        impossible = np.full_like(self.next, ctc_prefix.IMPOSSIBLE)
        return np.log(self.next, out=impossible, where=self.next > 0)

    def keep(self, parents: Array, tokens: Array) -> None:
        self.state = ctc_prefix.extend(*self.given, parents, tokens, self.next)


class _LanguageScorer:
    def __init__(self, model: Any, count: int) -> None:
        self.model, self.states = model, [None] * count
        self.history = torch.zeros(count, 0, dtype=torch.long)

    def score(self, utterances: Array, last: Array) -> Array:
        self.history = torch.column_stack([self.history, torch.from_numpy(last)])
        scores, self.states = self.model.batch_score(self.history, self.states, self.history)
        return array(scores)

    def keep(self, parents: Array, tokens: Array) -> None:
        self.history, self.states = self.history[parents], [self.states[row] for row in parents]


def is_batched(decoder: Any) -> bool:
    """Whether `beam_search` takes this decoder."""
    return isinstance(decoder, FastRNNDecoder) or TransformerScorer.scores(decoder)


def _best_per_utterance(scores: Array, utterances: Array, beam: int) -> tuple[Array, Array]:
    """Rows and tokens of each utterance's best candidates. `utterances` is sorted."""
    _, firsts, group = np.unique(utterances, return_index=True, return_inverse=True)
    dense = np.full((len(firsts), beam, scores.shape[1]), -np.inf)
    dense[group, np.arange(len(group)) - firsts[group]] = scores
    values, places = map(array, torch.from_numpy(dense).flatten(1).topk(beam))
    rows, tokens = np.divmod(places, scores.shape[1])
    found = values > ctc_prefix.IMPOSSIBLE / 1e3
    found[:, 0] = True
    return (firsts[:, None] + rows)[found], tokens[found]


@torch.no_grad()
def beam_search(
    decoder: Any,
    ctc_logits: Tensor | None,
    encoded: Tensor,
    frames: Array,
    eos: int,
    settings: Decoding,
    nbest: int,
    language_model: Any = None,
) -> list[list[Hypothesis]]:
    """Each utterance's best hypotheses, best first. Length ratios must be at their defaults."""
    count, beam, weight = len(frames), settings.beam_size, settings.ctc_weight
    is_rnn, full = isinstance(decoder, FastRNNDecoder), list[tuple[float, Any]]()
    if weight < 1:
        kind = _DecoderScorer if is_rnn else TransformerScorer
        full.append((1 - weight, kind(decoder, encoded, frames)))
    if language_model is not None:
        full.append((settings.lm_weight, _LanguageScorer(language_model, count)))
    ctc = _CTCScorer(ctc_logits, frames, eos) if ctc_logits is not None and weight else None
    utterances, last, scores = np.arange(count), np.full(count, eos), np.zeros(count)
    history = np.zeros((count, 0), np.int64)
    best: list[list[Hypothesis]] = [[] for _ in frames]
    best_score, to_beat = np.full((2, count), -np.inf)
    best_by_length = np.full((count, frames.max() + END_LENGTHS + 3), np.nan)
    for step in range(frames.max()):
        gains: Any = sum(share * scorer.score(utterances, last) for share, scorer in full)
        if ctc:
            ctc_gains = weight * ctc.score(utterances, last)
            if weight < 1 and (wide := int(PRE_BEAM_RATIO * beam)) < ctc_gains.shape[1]:
                pruned = gains < np.partition(gains, -wide)[:, -wide, None]
                pruned[:, eos] &= is_rnn  # Stock's search for other decoders always tries it.
                ctc_gains[pruned] = -np.inf
            gains = gains + ctc_gains
        candidates = scores[:, None] + gains + settings.penalty
        parents, last = _best_per_utterance(candidates, utterances, beam)
        scores, utterances = candidates[parents, last], utterances[parents]
        history = np.column_stack([history[parents], last])

        out_of_frames = np.equal(frames[utterances], step + 1)
        ended = (last == eos) | out_of_frames
        # Stock indexes ended hypotheses by their length with <sos> and <eos>.
        np.fmax.at(best_by_length, (utterances[ended], step + 2 + END_LENGTHS), scores[ended])
        for row in np.flatnonzero(ended & (scores > to_beat[utterances])).tolist():
            found = best[utterance := utterances[row]]
            tokens = history[row, : step + out_of_frames[row]].tolist()
            insort(found, Hypothesis(tokens, float(scores[row])), key=lambda h: -h.score)
            del found[nbest:]
            best_score[utterance] = found[0].score
            if len(found) == nbest:
                to_beat[utterance] = found[-1].score
        recent = best_by_length[:, step + 1 : step + 1 + END_LENGTHS]
        done = (recent < best_score[:, None] - END_MARGIN).all(1)
        if settings.penalty <= 0 <= settings.lm_weight:
            # Scores only fall, so a beam that is behind stays behind.
            ahead = ~ended & (scores > to_beat[utterances])
            done |= np.bincount(utterances[ahead], minlength=count) == 0

        going = ~ended & ~done[utterances]
        if not going.any():
            break
        utterances, last, scores, history = (x[going] for x in (utterances, last, scores, history))
        for scorer in (*(scorer for _, scorer in full), ctc):
            if scorer:
                scorer.keep(parents[going], last)
    return best
