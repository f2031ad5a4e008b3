"""One epoch of training or validation, as an ESPnet training config describes it."""

import math
import random
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from espnet2.schedulers.abs_scheduler import (
    AbsBatchStepScheduler,
    AbsEpochStepScheduler,
    AbsValEpochStepScheduler,
)

from espnet_dies.asr.augment import augment
from espnet_dies.asr.batches import Batch, by_length, make_batch, shuffled, stock_batches
from espnet_dies.asr.features import Examples
from espnet_dies.asr.inherit import inherit
from espnet_dies.asr.model import (
    Model,
    accelerate,
    build_stock,
    evaluating,
    lecun_init,
    load_stock,
    read_config,
    resolve,
)
from espnet_dies.asr.optimisers import build_optimiser, build_scheduler, fit_schedule
from espnet_dies.asr.precision import Precision
from espnet_dies.asr.splicing import Splicer
from espnet_dies.asr.teacher import Teacher
from espnet_dies.asr.teaching import TeacherStudent, encoder_output, watching
from espnet_dies.asr.word_cuts import word_cuts
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.files import Tree
from espnet_dies.search.job import WEIGHTS, Job
from espnet_dies.settings import Augment

type Stats = dict[str, float]

RESIDENT_BYTES = 1 << 30
VALID_FRAMES = 16000
PROJECTION_FRAMES = 16000
SAMPLE_BATCHES, SAMPLE_FRAMES = 4, 5000


class DivergedError(Exception):
    pass


def seed_all(seed: int, epoch: int) -> np.random.Generator:
    """Each epoch's randomness follows from its number, so a resumed run repeats it."""
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(word := int(rng.integers(2**32)))
    random.seed(word)
    np.random.seed(word)
    return rng


class Trainer:
    def __init__(self, job: Job) -> None:
        self.job, config = job, resolve(job.config, job.folder)
        self.train_set = Examples.of(job.train, config, job.cache)
        self.valid_set = Examples.of(job.valid, config, job.cache)
        self.batches = stock_batches(self.train_set, config)
        self.config = fit_schedule(job.config, len(self.batches))
        self.precision = Precision.choose(job.learning.training.precision, job.device)
        learning = job.learning
        self.teacher: Teacher | None = None
        self.splicer: Splicer | None = None
        if job.teacher and learning.teaching.mu:
            self.teacher = Teacher(job.teacher, config, job, self.precision)
        can_splice = not self.teacher or self.teacher.is_live
        if job.aligner and learning.augment.splice and can_splice:
            self.splicer = Splicer(self.train_set, word_cuts(job.aligner, job.train, job.cache))
        self.model = self._start_model(config)
        # Applied to the batch instead, so that a live teacher hears what the student hears.
        self.specaug, self.model.student.specaug = self.model.student.specaug, None
        muon = self.precision.dtype if learning.training.muon else None
        self.optimiser = build_optimiser(self.config, self.model, muon)
        self.scheduler = build_scheduler(self.config, self.optimiser)
        self.scaler = self.precision.scaler()
        self._resident = self._keep_batches() if job.device != "cpu" else None

    def _start_model(self, config: Tree) -> TeacherStudent:
        job, settings = self.job, self.job.learning.teaching
        parent = None
        if job.parent:
            stock = load_stock(read_config(job.parent), job.parent / WEIGHTS)
            parent = accelerate(stock, fast=False)
        rng = seed_all(job.seed, 0)
        student = build_stock(config)
        if job.learning.training.lecun_init:
            lecun_init(student)
        if parent is not None:
            inherit(student, parent, self._sample() if job.learning.training.refit else ())
        hint_size = self.teacher.hint_size if self.teacher and settings.lam else None
        model = TeacherStudent(accelerate(student, job.device), hint_size, settings)
        model.to(job.device)
        if self.teacher and parent is not None:
            order = rng.permutation(len(self.train_set.features))
            frames = self.train_set.features.lengths[order].cumsum()
            count = 1 + (frames < PROJECTION_FRAMES).sum()
            batch = make_batch(self.train_set, order[:count]).to(job.device)
            with evaluating(model):
                model.fit_projection(batch.speech, batch.speech_lengths, self.teacher(batch))
        return model

    def _sample(self) -> list[Batch]:
        """A few batches from across the range of lengths, each with little padding."""
        batches = by_length(self.train_set.features.lengths.tolist(), SAMPLE_FRAMES)
        step = math.ceil(len(batches) / SAMPLE_BATCHES)
        return [make_batch(self.train_set, numbers) for numbers in batches[step // 2 :: step]]

    def _keep_batches(self) -> dict[int, Batch] | None:
        """Batches that never change stay on the device, by their first utterance, if they fit."""
        learning, features = self.job.learning, self.train_set.features
        size = 4 * features.width * features.lengths.sum()
        if learning.augment != Augment() or learning.training.shuffle or size > RESIDENT_BYTES:
            return None
        return {b[0]: make_batch(self.train_set, b).to(self.job.device) for b in self.batches}

    def parts(self) -> dict[str, Any]:
        """All that has a state to checkpoint."""
        names = ("model", "optimiser", "scheduler", "scaler")
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    def draw_batch(self, numbers: list[int], rng: np.random.Generator) -> Batch:
        settings, examples = self.job.learning.augment, self.train_set

        def draw(number: int) -> tuple[Matrix, list[int]]:
            if self.splicer and rng.random() < settings.splice:
                features, tokens = self.splicer(number, rng)
            else:
                features, tokens = examples.features[number], examples.tokens[number]
            return augment(features, settings, rng), tokens

        if self._resident is None:
            batch = make_batch(examples, numbers, draw).to(self.job.device)
        else:  # Normalisation works in place, so the kept batch gives a copy.
            batch = self._resident[numbers[0]]
            batch = replace(batch, speech=batch.speech.clone())
        if self.specaug is None:
            return batch
        return replace(batch, speech=self.specaug(batch.speech, batch.speech_lengths)[0])

    def train_epoch(self, epoch: int) -> Stats:
        learning, rng = self.job.learning, seed_all(self.job.seed, epoch)
        batches = shuffled(self.batches, self.train_set, learning.training.shuffle, rng)
        accumulate, totals = self.config["accum_grad"], Counter[str]()
        self.model.train()
        for count, numbers in enumerate(batches, 1):
            batch = self.draw_batch(numbers, rng)
            with self.precision.autocast(), watching(self.model.student) as seen:
                lesson = self.teacher(batch) if self.teacher else None
                loss, stats, _ = self.model(*batch.tensors, lesson)
            if not loss.isfinite().all():
                raise DivergedError(f"the loss became {loss.item()} in epoch {epoch}")
            self.scaler.scale(loss / accumulate).backward()
            if count % accumulate == 0 or count == len(batches):
                self._step()
            _add(totals, stats, len(numbers))
            totals["overlong"] += _count_overlong(batch, encoder_output(seen["encoder"])[1])
        return _means(totals) | {"overlong": totals["overlong"]}

    def _step(self) -> None:
        self.scaler.unscale_(self.optimiser)
        norm = torch.nn.utils.clip_grad_norm_(
            self.model.parameters(), self.config["grad_clip"], self.config["grad_clip_type"]
        )
        if norm.isfinite():
            self.scaler.step(self.optimiser)
        self.scaler.update()
        if isinstance(self.scheduler, AbsBatchStepScheduler):
            self.scheduler.step()
        self.optimiser.zero_grad()

    def validate(self) -> Stats:
        """The base loss: a teacher has no say in when training stops."""
        return validation_stats(self.model.student, self.valid_set, self.precision, self.job.device)

    def end_epoch(self, watched: float, improved: bool) -> None:
        if isinstance(self.scheduler, AbsValEpochStepScheduler):
            self.scheduler.step(watched)
        elif isinstance(self.scheduler, AbsEpochStepScheduler):
            self.scheduler.step()
        if not improved and (decay := self.job.learning.training.eps_decay) < 1:
            for group in self.optimiser.param_groups:
                group["eps"] *= decay


def validation_stats(model: Model, examples: Examples, precision: Precision, device: str) -> Stats:
    totals = Counter[str]()
    with evaluating(model), precision.autocast():
        for numbers in by_length(examples.features.lengths.tolist(), VALID_FRAMES):
            _add(totals, model(*make_batch(examples, numbers).to(device).tensors)[1], len(numbers))
    stats = _means(totals)
    if not math.isfinite(stats["loss"]):
        raise DivergedError(f"the dev loss became {stats['loss']}")
    return stats


def _add(totals: Any, stats: dict[str, torch.Tensor | None], utterances: int) -> None:
    totals["utterances"] += utterances
    for name, value in stats.items():
        if value is not None:
            totals[name] += value.detach() * utterances


def _means(totals: Any) -> Stats:
    return {k: float(v) / totals["utterances"] for k, v in totals.items() if k != "utterances"}


def _count_overlong(batch: Batch, frames: torch.Tensor) -> int:
    """CTC needs a frame for each token, and one more between two equal tokens."""
    repeats = ((batch.text[:, 1:] == batch.text[:, :-1]) & (batch.text[:, 1:] >= 0)).sum(1)
    return int((batch.text_lengths + repeats > frames).sum())
