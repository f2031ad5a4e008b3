"""Teacher-student learning: Eq. 11 around a stock `ESPnetASRModel`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from espnet2.train.abs_espnet_model import AbsESPnetModel
from torch import Tensor

from espnet_dies.asr.model import Model
from espnet_dies.settings import Teaching

type Stats = dict[str, Tensor | None]

FRAME_STEP = 16  # Few distinct shapes, since oneDNN compiles a kernel for each.


@dataclass(frozen=True)
class Lesson:
    """A model's outputs for a batch, padded. A head that it lacks is None."""

    encoded: Tensor
    frames: Tensor
    ctc: Tensor | None = None
    decoder: Tensor | None = None


def valid(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def align(rows: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
    """Resample each utterance from `lengths` to `wanted` frames that cover the same time."""
    if torch.equal(lengths, wanted):
        return rows[:, : int(wanted.max())]
    last = (lengths - 1)[:, None]
    steps = torch.arange(int(wanted.max()), device=rows.device)
    position = torch.minimum(steps * (lengths / wanted)[:, None], last)
    low, utterance = position.long(), torch.arange(len(rows), device=rows.device)[:, None]
    high = torch.minimum(low + 1, last)
    return rows[utterance, low].lerp(rows[utterance, high], (position - low)[..., None])


def hint_loss(projected: Tensor, hint: Tensor, frames: Tensor) -> Tensor:
    """Mean over dimensions, sum over valid frames, mean over the batch."""
    return (projected - hint).square().mean(2)[valid(frames, hint.size(1))].sum() / len(hint)


def soft_loss(logits: Tensor, target: Tensor, lengths: Tensor, settings: Teaching) -> Tensor:
    """Eq. 4 against `target` probabilities: sum over valid steps, mean over the batch."""
    if settings.soften == "both":
        logits = logits / settings.temperature
    entropy = -(target * logits.log_softmax(2)).sum(2)
    return entropy[valid(lengths, entropy.size(1))].sum() / len(logits)


@contextmanager
def watching(model: Model) -> Iterator[dict[str, Any]]:
    """The first output of each part during a stock forward pass."""
    parts = {"encoder": model.postencoder or model.encoder, "decoder": model.decoder}
    seen: dict[str, Any] = {}

    def keep(name: str) -> Any:
        def hook(_: Any, __: Any, output: Any) -> None:
            seen.setdefault(name, output)

        return hook

    with ExitStack() as hooks:
        for name, part in parts.items():
            if part is not None:
                hooks.enter_context(part.register_forward_hook(keep(name)))
        yield seen


def encoder_output(output: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
    """Frames and lengths, without the intermediate outputs that some encoders add."""
    encoded = output[0][0] if isinstance(output[0], tuple) else output[0]
    return encoded.float(), torch.as_tensor(output[1], device=encoded.device)


def output_size(model: Model) -> int:
    return int((model.postencoder or model.encoder).output_size())


class TeacherStudent(AbsESPnetModel):
    """The student and its hint projection. The teacher stays outside and sends `Lesson`s."""

    def __init__(self, student: Model, hint_size: int | None, settings: Teaching) -> None:
        super().__init__()
        self.student, self.settings = student, settings
        self.projection = torch.nn.Linear(output_size(student), hint_size) if hint_size else None

    def collect_feats(self, **batch: Tensor) -> dict[str, Tensor]:
        return dict(self.student.collect_feats(**batch))

    def forward(
        self,
        speech: Tensor,
        speech_lengths: Tensor,
        text: Tensor,
        text_lengths: Tensor,
        lesson: Lesson | None = None,
    ) -> tuple[Tensor, Stats, Tensor]:
        with watching(self.student) as seen:
            base, stats, weight = self.student(speech, speech_lengths, text, text_lengths)
        if lesson is None:
            return base, stats, weight
        return *self.mix(base, stats, seen, lesson, text_lengths), weight

    def mix(
        self, base: Tensor, stats: Stats, seen: dict[str, Any], lesson: Lesson, text_lengths: Tensor
    ) -> tuple[Tensor, Stats]:
        """From the student's own loss and what `watching` saw of its pass."""
        if not (terms := self._terms(seen, lesson, text_lengths + 1)):
            return base, stats
        s = self.settings
        outputs = terms.get("loss_dec", terms.get("loss_ts_ctc", 0))
        if {"loss_dec", "loss_ts_ctc"} <= terms.keys():
            outputs = (1 - s.ctc) * terms["loss_dec"] + s.ctc * terms["loss_ts_ctc"]
        taught = s.lam * terms.get("loss_enc", 0) + (1 - s.lam) * s.temperature**2 * outputs
        loss = s.mu * taught + (1 - s.mu) * base  # Eq. 11
        return loss, stats | {k: v.detach() for k, v in (terms | {"loss": loss}).items()}

    def _terms(self, seen: dict[str, Any], lesson: Lesson, tokens: Tensor) -> dict[str, Tensor]:
        """The teacher-student losses that have weight and that both models have the parts for."""
        s, terms = self.settings, {}
        encoded, frames = encoder_output(seen["encoder"])
        encoded = encoded[:, : int(frames.max())]
        if s.mu and s.lam and self.projection is not None:
            hint = align(lesson.encoded, lesson.frames, frames)
            padded = torch.nn.functional.pad(encoded, (0, 0, 0, -hint.size(1) % FRAME_STEP))
            projected = self.projection(padded)[:, : hint.size(1)].float()
            terms["loss_enc"] = hint_loss(projected, hint, frames)
        if s.mu and s.lam < 1:
            if s.ctc < 1 and lesson.decoder is not None and "decoder" in seen:
                target = (lesson.decoder / s.temperature).softmax(2)
                terms["loss_dec"] = soft_loss(seen["decoder"][0].float(), target, tokens, s)
            if s.ctc and lesson.ctc is not None and self.student.ctc is not None:
                target = align((lesson.ctc / s.temperature).softmax(2), lesson.frames, frames)
                terms["loss_ts_ctc"] = soft_loss(
                    self.student.ctc.ctc_lo(encoded), target, frames, s
                )
        return terms

    def fit_projection(self, speech: Tensor, speech_lengths: Tensor, lesson: Lesson) -> None:
        """Start at the least-squares map, so that a random one does not undo inherited weights."""
        if self.projection is None:
            return
        encoded, frames = encoder_output(self.student.encode(speech, speech_lengths))
        keep = valid(frames, int(frames.max()))
        x = torch.nn.functional.pad(encoded[:, : keep.size(1)][keep], (0, 1), value=1).double()
        y = align(lesson.encoded, lesson.frames, frames)[keep].double()
        gram = x.T @ x
        gram.diagonal().add_(1e-2 * gram.diagonal().mean())
        solution = torch.linalg.solve(gram, x.T @ y).float()
        self.projection.weight.data.copy_(solution[:-1].T)
        self.projection.bias.data.copy_(solution[-1])
