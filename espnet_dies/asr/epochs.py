"""Training one model from its last checkpoint to its final weights."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from espnet_dies.asr.checkpoints import load, save
from espnet_dies.asr.model import Weights
from espnet_dies.asr.trainer import Stats, Trainer
from espnet_dies.files import write_json
from espnet_dies.search.job import CHECKPOINTS, CURVE, Job

type Epoch = dict[str, Any]  # epoch, seconds, and the `train` and `valid` statistics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    history: list[Epoch]
    trial_loss: float | None
    stopped: bool


def dev_loss(stats: Stats, job: Job) -> float:
    """Nats a character, weighted as in decoding: comparable whatever the genes and tokens."""
    ctc, attention = stats.get("loss_ctc", stats["loss"]), stats.get("loss_att", stats["loss"])
    weight, texts = job.decoding.ctc_weight, job.valid.texts.values()
    return (weight * ctc + (1 - weight) * attention) * len(texts) / sum(map(len, texts))


def ranked(history: Sequence[Epoch], criterion: Sequence[str]) -> list[int]:
    """Epochs, best first. A statistic that this model lacks gives way to the loss."""
    phase, key, mode = criterion
    if key not in history[0][phase]:
        key, mode = "loss", "min"
    sign = 1 if mode == "min" else -1
    return [row["epoch"] for row in sorted(history, key=lambda row: sign * row[phase][key])]


def _average(paths: Sequence[Path]) -> Weights:
    """Holds no more than three models at a time."""
    first: Weights = load(paths[0])
    fixed = ("frontend.", "normalize.")
    names = [k for k, v in first.items() if v.is_floating_point() and not k.startswith(fixed)]
    sums: dict[str, Any] = dict.fromkeys(names, 0)
    for state in chain(map(load, paths[1:]), [first]):
        for name in names:
            sums[name] += state[name] / len(paths)
    return first | sums


def _format(row: Epoch) -> str:
    def show(stats: Stats) -> str:
        return ", ".join(f"{name}={value:.4g}" for name, value in stats.items())

    return f"{row['epoch']}epoch [train] {show(row['train'])} [valid] {show(row['valid'])}"


def train(trainer: Trainer) -> Trained:
    """Leaves the student with the average of its `keep_nbest_models` best epochs."""
    job, config, student = trainer.job, trainer.config, trainer.model.student
    folder, history = job.folder / CHECKPOINTS, list[Epoch]()
    count = config["keep_nbest_models"]
    count = max(count) if isinstance(count, list) else count
    if (folder / "last.pth").exists():
        state = load(folder / "last.pth")
        history = state["history"]
        for name, part in trainer.parts().items():
            part.load_state_dict(state.pop(name))

    def trial_loss() -> float | None:
        tried = job.trial and len(history) >= job.trial.epoch
        return dev_loss(history[job.trial.epoch - 1]["valid"], job) if tried and job.trial else None

    def is_hopeless() -> bool:
        limit, loss = job.trial.limit if job.trial else None, trial_loss()
        return limit is not None and loss is not None and loss > limit

    def stalled_epochs() -> int:
        return len(history) - ranked(history, config["early_stopping_criterion"])[0]

    def best_epochs() -> list[int]:
        return ranked(history, config["best_model_criterion"][0])[:count]

    while len(history) < config["max_epoch"] and not is_hopeless():
        if history and config["patience"] is not None and stalled_epochs() > config["patience"]:
            break
        epoch, started = len(history) + 1, time.monotonic()
        row: Epoch = {"epoch": epoch, "train": trainer.train_epoch(epoch)}
        history.append(row | {"valid": trainer.validate(), "seconds": time.monotonic() - started})
        phase, key = config["val_scheduler_criterion"]
        stats = history[-1][phase]
        trainer.end_epoch(stats.get(key, stats["loss"]), improved=not stalled_epochs())
        if epoch in best_epochs():
            save(folder / f"{epoch}epoch.pth", student.state_dict())
        states = {name: part.state_dict() for name, part in trainer.parts().items()}
        save(folder / "last.pth", states | {"history": history})
        for path in set(folder.glob("*epoch.pth")) - {
            folder / f"{n}epoch.pth" for n in best_epochs()
        }:
            path.unlink()
        write_json(job.folder / CURVE, history)
        log.info("%s", _format(history[-1]))
    write_json(job.folder / CURVE, history)
    student.load_state_dict(_average([folder / f"{n}epoch.pth" for n in best_epochs()]))
    return Trained(history, trial_loss(), is_hopeless())
