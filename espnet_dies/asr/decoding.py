"""Joint CTC/attention beam search in float32, with stock's hypotheses."""

from collections.abc import Sequence
from typing import Any

import torch
from espnet2.legacy.nets.batch_beam_search import BatchBeamSearch
from espnet2.legacy.nets.beam_search import BeamSearch
from espnet2.legacy.nets.scorer_interface import BatchScorerInterface
from espnet2.legacy.nets.scorers.ctc import CTCPrefixScorer
from espnet2.legacy.nets.scorers.length_bonus import LengthBonus

from espnet_dies.asr.batches import by_length, pad
from espnet_dies.asr.fast.beam_search import Hypothesis, beam_search, is_batched
from espnet_dies.asr.fast.encoder import FastRNNEncoder
from espnet_dies.asr.model import Model, evaluating
from espnet_dies.asr.teaching import encoder_output
from espnet_dies.corpus.feature_cache import FeatureCache, Matrix
from espnet_dies.settings import Decoding

BATCH_FRAMES = 12000
WINDOW_MARGIN = 100  # Speech2Text's default.


def fit_decoding(settings: Decoding, model: Model) -> Decoding:
    """A model without one of its heads is decoded by the other alone."""
    beam = min(settings.beam_size, model.vocab_size)  # Stock fails on a wider one.
    settings = settings.model_copy(update={"beam_size": beam})
    if model.ctc is None or model.decoder is None:
        return settings.model_copy(update={"ctc_weight": float(model.decoder is None)})
    return settings


def _language_model(model: Model, settings: Decoding) -> Any:
    return getattr(model, "language_model", None) if settings.lm_weight else None


def _stock_search(model: Model, settings: Decoding) -> Any:
    weight = settings.ctc_weight
    scorers = {
        "decoder": model.decoder if weight < 1 else None,
        "ctc": CTCPrefixScorer(model.ctc, model.eos, WINDOW_MARGIN),
        "length_bonus": LengthBonus(model.vocab_size),
        "lm": _language_model(model, settings),
    }
    weights = {"decoder": 1 - weight, "ctc": weight, "length_bonus": settings.penalty}
    batched = weight == 1 or isinstance(model.decoder, BatchScorerInterface)
    return (BatchBeamSearch if batched else BeamSearch)(
        scorers=scorers,
        weights=weights | {"lm": settings.lm_weight},
        beam_size=settings.beam_size,
        vocab_size=model.vocab_size,
        sos=model.sos,
        eos=model.eos,
        pre_beam_score_key=None if weight == 1 else "full",
        normalize_length=settings.normalize_length,
    )


def _encode(model: Model, matrices: list[Matrix]) -> tuple[torch.Tensor, torch.Tensor]:
    if isinstance(model.encoder, FastRNNEncoder) and model.postencoder is None:
        return encoder_output(model.encode(*pad(matrices)))
    # Padding leaks into other encoders, and stock decodes each utterance alone.
    alone = [encoder_output(model.encode(*pad([matrix])))[0][0] for matrix in matrices]
    return pad([encoded.numpy() for encoded in alone])


def _search(
    model: Model, matrices: list[Matrix], settings: Decoding, nbest: int
) -> list[list[Hypothesis]]:
    encoded, frames = _encode(model, matrices)
    plain = not (settings.maxlenratio or settings.minlenratio or settings.normalize_length)
    if plain and (settings.ctc_weight == 1 or is_batched(model.decoder)):
        logits = None if model.ctc is None else model.ctc.ctc_lo(encoded)
        heard, lm = (logits, encoded, frames.numpy()), _language_model(model, settings)
        return beam_search(model.decoder, *heard, model.eos, settings, nbest, lm)
    search = _stock_search(model, settings)
    found = (
        search(x[:length], settings.maxlenratio, settings.minlenratio)
        for x, length in zip(encoded, frames, strict=True)
    )
    return [
        [Hypothesis(h.yseq[1:-1].tolist(), float(h.score)) for h in ended[:nbest]]
        for ended in found
    ]


def decode_nbest(
    model: Model, features: FeatureCache | Sequence[Matrix], settings: Decoding, nbest: int
) -> list[list[Hypothesis]]:
    """From one to `nbest` hypotheses for each utterance, best first, from a model on the CPU."""
    settings = fit_decoding(settings, model)
    lengths = (
        features.lengths.tolist()
        if isinstance(features, FeatureCache)
        else [len(x) for x in features]
    )
    results: dict[int, list[Hypothesis]] = {}
    with evaluating(model):
        for numbers in by_length(lengths, BATCH_FRAMES):
            found = _search(model, [features[n] for n in numbers], settings, nbest)
            results |= zip(numbers, found, strict=True)
    return [results[n] or [Hypothesis([], 0.0)] for n in range(len(lengths))]


def decode(
    model: Model, features: FeatureCache | Sequence[Matrix], settings: Decoding
) -> list[list[int]]:
    """The best hypothesis's token ids for each utterance."""
    return [best.tokens for (best,) in decode_nbest(model, features, settings, 1)]
