"""What goes to a worker and what comes back: plain data, free of torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.files import Tree
from espnet_dies.settings import Decoding, Learning, Settings

CONFIG, WEIGHTS, RESULT = "config.yaml", "model.pth", "result.json"
CHECKPOINTS, HYPOTHESES, CURVE, LOG = "checkpoints", "dev.hyp", "curve.json", "train.log"
DECODING, CARD = "decode.yaml", "model.json"
LM_CONFIG, LM_WEIGHTS = "lm.yaml", "lm.pth"
FRONTEND_SIZE = "frontend.json"

type Status = Literal["ok", "stopped", "diverged", "out_of_memory", "too_large", "killed", "error"]


class Trial(Settings):
    """After `epoch`, give up if the dev loss is above `limit`."""

    epoch: int
    limit: float | None = None


@dataclass(frozen=True)
class Job:
    """Train a model in `folder` and decode the dev set. With no epochs, only decode."""

    folder: Path
    config: Tree
    learning: Learning
    decoding: Decoding
    train: DataSet
    valid: DataSet
    cache: Path
    base: Path  # Holds the files that the config names.
    seed: int
    teacher: Path | None = None
    parent: Path | None = None
    aligner: Path | None = None  # The model that finds the words to splice.
    trial: Trial | None = None
    device: str = "cpu"


class Outcome(Settings):
    status: Status
    cause: str = ""
    params: int | None = None
    dev_cer: float | None = None
    dev_wer: float | None = None
    dev_loss: float | None = (
        None  # Nats a character, with CTC and attention weighted as in decoding.
    )
    trial_loss: float | None = None
    epochs: int = 0
    overlong: int = 0  # Training transcripts that are too long for CTC to align.
    seconds: float = 0
    decode_seconds: float = 0
