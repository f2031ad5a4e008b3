"""An exported model that decodes and scores under any speaker's adaptation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from espnet2.legacy.nets.pytorch_backend.rnn.encoders import RNNP
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy, ctc_loss, pad
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.rnn import pad_sequence

from espnet_dies.adapt.adaptation import (
    BIAS,
    MATRIX,
    OUTPUT_BIAS,
    OUTPUT_MATRIX,
    WEIGHT,
    Adaptation,
    Knobs,
    Offsets,
)
from espnet_dies.adapt.spectra import Spectra
from espnet_dies.asr.decoding import decode_nbest, fit_decoding
from espnet_dies.asr.fast.beam_search import Hypothesis
from espnet_dies.asr.frontend import Frontend
from espnet_dies.asr.model import load_model, read_config
from espnet_dies.asr.teaching import encoder_output
from espnet_dies.asr.tokens import Tokens
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.search.exports import read_export
from espnet_dies.settings import Decoding

RNN_DROPOUT = 0.1  # An export's own is 0, since stock would keep it on while decoding.


class Adaptable(torch.nn.Module):
    """Features pass through `Spectra.clean`, the model's normalisation, then one affine map."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        decoding, self.card = read_export(folder)
        config, self.model = read_config(folder), load_model(folder).requires_grad_(False)
        self.folder, self.decoding = folder, fit_decoding(decoding, self.model)
        self.frontend, self.tokens = Frontend(config), Tokens(config)
        self.spectra = Spectra.of(self.model.frontend)
        self.normaliser, self.model.normalize, self.model.specaug = self.model.normalize, None, None

    @property
    def encoder(self) -> Any:
        return self.model.postencoder or self.model.encoder

    def weights(self) -> Offsets:
        """Those that may adapt: a front end stays frozen."""
        named = self.model.named_parameters()
        return {WEIGHT + name: w for name, w in named if not name.startswith("frontend.")}

    def is_silent(self, x: Matrix) -> bool:
        return self.spectra.is_steady(x) if self.spectra else bool((x == x[0]).all())

    def clean(self, x: Matrix, knobs: Knobs) -> Matrix:
        return self.spectra.clean(x, knobs) if self.spectra else x

    def normalise(self, x: Matrix) -> Tensor:
        batch = torch.tensor(x)[None]  # A copy, since normalisation works in place.
        if self.normaliser is not None:
            batch, _ = self.normaliser(batch, torch.tensor([len(x)]))
        return batch[0]

    def feature_map(self, adaptation: Adaptation, width: int) -> tuple[Tensor, Tensor]:
        """Matrix and bias. The channel is undone first, as it was the last to shape the sound."""
        matrix = torch.eye(width) + adaptation.offsets.get(MATRIX, 0)
        bias = adaptation.offsets.get(BIAS, torch.zeros(width))
        if self.spectra and adaptation.knobs.warp:
            warp = torch.from_numpy(self.spectra.warp_matrix(adaptation.knobs.warp))
            return warp @ matrix, warp @ bias
        return matrix, bias

    def _inputs(self, cleaned: Sequence[Matrix], adaptation: Adaptation) -> list[Tensor]:
        inputs = [self.normalise(x) for x in cleaned]
        if inputs and adaptation.moves_features:
            with torch.autocast("cpu", enabled=False):
                matrix, bias = self.feature_map(adaptation, inputs[0].size(1))
                return [torch.addmm(bias, x, matrix.T) for x in inputs]
        return inputs

    def forward(self, action: Callable[[], Any]) -> Any:
        return action()

    def _under[T](self, offsets: Offsets, action: Callable[[], T]) -> T:
        """Run `action` with the weights and the encoder output adapted."""

        def transform(_: Any, __: Any, output: tuple[Any, ...]) -> tuple[Any, ...]:
            if OUTPUT_MATRIX not in offsets:
                return output
            x = encoder_output(output)[0]
            return x + x @ offsets[OUTPUT_MATRIX].T + offsets[OUTPUT_BIAS], *output[1:]

        weights = {key: w + offsets[key] for key, w in self.weights().items() if key in offsets}
        with self.encoder.register_forward_hook(transform):
            result: T = functional_call(self, weights, (action,))
        return result

    @torch.no_grad()
    def decode(
        self,
        features: Sequence[Matrix],
        adaptation: Adaptation,
        nbest: int = 1,
        decoding: Decoding | None = None,
    ) -> list[list[Hypothesis]]:
        """Silence is left unadapted: a transform fitted to speech could only make words of it."""
        found: dict[int, list[Hypothesis]] = {}
        silent = [self.is_silent(x) for x in features]
        for wanted, applied in ((False, adaptation), (True, Adaptation())):
            if numbers := [n for n, is_silent in enumerate(silent) if is_silent == wanted]:
                cleaned = [self.clean(features[n], applied.knobs) for n in numbers]
                inputs = [x.numpy() for x in self._inputs(cleaned, applied)]
                search = partial(decode_nbest, self.model, inputs, decoding or self.decoding, nbest)
                found |= zip(numbers, self._under(applied.offsets, search), strict=True)
        return [found[n] for n in range(len(features))]

    def transcribe(
        self, features: Sequence[Matrix], adaptation: Adaptation, decoding: Decoding | None = None
    ) -> list[str]:
        found = self.decode(features, adaptation, 1, decoding)
        return [self.tokens.decode(best.tokens) for (best,) in found]

    def score(
        self,
        cleaned: Sequence[Matrix],
        adaptation: Adaptation,
        lists: Sequence[Sequence[list[int]]],
    ) -> list[Tensor]:
        """Log likelihoods of each utterance's token sequences, weighted as the search has them."""
        order = sorted(range(len(cleaned)), key=lambda n: -len(cleaned[n]))  # For stock's RNNs.
        inputs = self._inputs([cleaned[n] for n in order], adaptation)
        action = partial(self._score, inputs, [lists[n] for n in order])
        scores = dict(zip(order, self._under(adaptation.offsets, action), strict=True))
        return [scores[n] for n in range(len(cleaned))]

    def _score(self, inputs: list[Tensor], lists: list[Sequence[list[int]]]) -> list[Tensor]:
        model, share, counts = self.model, self.decoding.ctc_weight, list(map(len, lists))
        speech = pad_sequence(inputs, batch_first=True), torch.tensor(list(map(len, inputs)))
        rows = torch.repeat_interleave(torch.tensor(counts))
        encoded, frames = (t.index_select(0, rows) for t in encoder_output(model.encode(*speech)))
        texts = [torch.tensor([*ids, model.eos]) for listed in lists for ids in listed]
        targets = pad_sequence(texts, batch_first=True, padding_value=-1)
        lengths, loss = torch.tensor(list(map(len, texts))), torch.zeros(len(texts))
        if share:
            posteriors = model.ctc.ctc_lo(encoded).log_softmax(2).transpose(0, 1)
            arguments = posteriors, targets.clamp(min=0), frames, lengths - 1
            loss = loss + share * ctc_loss(*arguments, reduction="none", zero_infinity=True)
        if share < 1:
            history = pad(targets[:, :-1].clamp(min=0), (1, 0), value=model.sos)
            logits = model.decoder(encoded, frames, history, lengths)[0].float().mT
            losses = cross_entropy(logits, targets, ignore_index=-1, reduction="none")
            loss = loss + (1 - share) * losses.sum(1)
        return list((-loss).split(counts))

    @contextmanager
    def dropout(self, wanted: bool) -> Iterator[None]:
        """Training mode, less batch normalisation, which would keep a speaker's statistics."""
        self.model.train(wanted)
        for module in self.model.modules():
            if isinstance(module, _BatchNorm):
                module.eval()
            if isinstance(module, RNNP):
                module.dropout = RNN_DROPOUT * wanted
        try:
            yield
        finally:
            self.model.eval()
            for module in self.model.modules():
                if isinstance(module, RNNP):
                    module.dropout = 0.0
