"""A frozen ancestor that gives a lesson for each of a student's batches."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from espnet2.legacy.nets.pytorch_backend.transformer.add_sos_eos import add_sos_eos
from torch import Tensor

from espnet_dies.asr.batches import Batch, in_order, pad
from espnet_dies.asr.features import Examples, cached
from espnet_dies.asr.frontend import frontend_key
from espnet_dies.asr.model import Model, digest, evaluating, load_model, read_config
from espnet_dies.asr.precision import Precision
from espnet_dies.asr.teaching import Lesson, encoder_output, output_size
from espnet_dies.corpus.feature_cache import FeatureCache, Matrix
from espnet_dies.files import Tree
from espnet_dies.search.job import Job


def outputs(model: Model, *batch: Tensor, heads: bool = True) -> Lesson:
    speech, speech_lengths, text, text_lengths = batch
    with evaluating(model):
        # Normalisation works in place, and the student has yet to see this batch.
        encoded, frames = encoder_output(model.encode(speech.clone(), speech_lengths))
        lesson = Lesson(encoded, frames)
        if heads and model.decoder is not None:
            history, _ = add_sos_eos(text, model.sos, model.eos, model.ignore_id)
            logits, _ = model.decoder(encoded, frames, history, text_lengths + 1)
            lesson = replace(lesson, decoder=logits.float())
    return lesson


def with_ctc(lesson: Lesson, model: Model) -> Lesson:
    return lesson if model.ctc is None else replace(lesson, ctc=model.ctc.ctc_lo(lesson.encoded))


def shares_tokens(teacher: Tree, student: Tree) -> bool:
    return all(teacher[key] == student[key] for key in ("token_list", "token_type"))


class Teacher:
    """Listens to the student's own input if asked to and able; otherwise its outputs are cached.

    With other tokens than the student's, it gives the encoder hint alone.
    """

    def __init__(self, folder: Path, student: Tree, job: Job, precision: Precision) -> None:
        config = read_config(folder)
        self._model = load_model(folder, job.device).requires_grad_(False)
        self._device, self._precision = job.device, precision
        settings = job.learning.teaching
        self._heads = shares_tokens(config, student) and settings.lam < 1
        self._ctc = self._heads and settings.ctc > 0
        self.hint_size = output_size(self._model)
        self._caches: list[FeatureCache] = []
        wanted = settings.input == "augmented" or job.learning.augment.splice > 0
        self.is_live = wanted and frontend_key(config) == frontend_key(student)
        if not self.is_live:
            stem = f"lessons-{folder.name}-{digest(folder)}-{job.train.fingerprint}"
            self._caches = cached(
                [job.cache / f"{stem}-{part}" for part in ("encoder", "decoder")],
                lambda: self._all_outputs(Examples.of(job.train, config, job.cache)),
            )

    def _all_outputs(self, examples: Examples) -> Iterator[tuple[Matrix, Matrix]]:
        for batch, rows in in_order(examples):
            with self._precision.autocast():
                lesson = outputs(self._model, *batch.to(self._device).tensors)
            for row in rows:
                tokens = batch.text_lengths[row] + 1
                logits = torch.zeros(0, 1) if lesson.decoder is None else lesson.decoder[row]
                encoded = lesson.encoded[row, : lesson.frames[row]]
                yield encoded.cpu().numpy(), logits[:tokens].cpu().numpy()

    def __call__(self, batch: Batch) -> Lesson:
        if self._caches:
            encoded, frames = self._read(self._caches[0], batch)
            lesson = Lesson(encoded, frames)
            if self._heads and self._model.decoder is not None:
                lesson = replace(lesson, decoder=self._read(self._caches[1], batch)[0])
        else:
            lesson = outputs(self._model, *batch.to(self._device).tensors, heads=self._heads)
        return with_ctc(lesson, self._model) if self._ctc else lesson

    def _read(self, cache: FeatureCache, batch: Batch) -> tuple[Tensor, Tensor]:
        rows, lengths = pad([cache[number] for number in batch.numbers])
        return rows.to(self._device), lengths.to(self._device)
