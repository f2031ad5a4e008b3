"""One individual, from its config to its dev error rates."""

import gc
import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from espnet_dies.asr.checkpoints import save
from espnet_dies.asr.decoding import decode
from espnet_dies.asr.epochs import dev_loss, train
from espnet_dies.asr.features import Examples, cached_features
from espnet_dies.asr.model import (
    copy_side_files,
    count_parameters,
    load_model,
    read_config,
    size_of,
)
from espnet_dies.asr.precision import Precision
from espnet_dies.asr.tokens import Tokens
from espnet_dies.asr.trainer import DivergedError, Trainer, validation_stats
from espnet_dies.corpus.data_dir import DataSet, write_table
from espnet_dies.corpus.scoring import error_rates
from espnet_dies.errors import UserError, reason
from espnet_dies.files import Tree, read_json, write_json, write_yaml
from espnet_dies.logs import logging_to
from espnet_dies.search.config import MAX_PARAMS
from espnet_dies.search.job import CONFIG, HYPOTHESES, LOG, RESULT, WEIGHTS, Job, Outcome
from espnet_dies.settings import Decoding

PROBE_UTTERANCES = 128

log = logging.getLogger(__name__)


def prepare_process() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Fading gradients would slow some CPUs a hundredfold.
    gc.freeze()  # Spares every full collection the million objects that the imports made.


def _texts(found: list[list[int]], data: DataSet, config: Tree) -> dict[str, str]:
    return dict(zip(data.texts, map(Tokens(config).decode, found), strict=True))


def recognise(
    folder: Path, data: DataSet, decoding: Decoding, cache: Path, lm_folder: Path
) -> dict[str, str]:
    config, model = read_config(folder), load_model(folder, lm_folder=lm_folder)
    return _texts(decode(model, cached_features(data, config, cache), decoding), data, config)


def _train(job: Job, facts: dict[str, Any]) -> None:
    copy_side_files(job.config, job.base, job.folder)
    write_yaml(job.folder / CONFIG, job.config)
    facts["params"] = size_of(job.config) or None
    if (facts["params"] or 0) > MAX_PARAMS:
        facts |= {"status": "too_large", "cause": f"over the limit of {MAX_PARAMS:,} parameters"}
        return
    trainer = Trainer(job)
    write_yaml(job.folder / CONFIG, trainer.config)
    trained = train(trainer)
    facts |= {
        "epochs": len(trained.history),
        "trial_loss": trained.trial_loss,
        "overlong": max(row["train"]["overlong"] for row in trained.history),
        "seconds": sum(row["seconds"] for row in trained.history),
    }
    if trained.stopped:
        facts |= {"status": "stopped", "cause": f"far behind after epoch {len(trained.history)}"}
    else:
        save(
            job.folder / WEIGHTS,
            {k: v.cpu() for k, v in trainer.model.student.state_dict().items()},
        )


def _score(job: Job) -> dict[str, Any]:
    config, model = read_config(job.folder), load_model(job.folder)
    examples = Examples.of(job.valid, config, job.cache)
    stats = validation_stats(model, examples, Precision.choose("float32", "cpu"), "cpu")
    decode(model, [examples.features[0]], job.decoding)  # Loads the kernels before the timing.
    started = time.process_time()
    found = decode(model, examples.features, job.decoding)
    seconds = time.process_time() - started
    hypotheses = _texts(found, job.valid, config)
    write_table(job.folder / HYPOTHESES, hypotheses)
    rates = error_rates(job.valid.texts, hypotheses)
    return {
        "params": count_parameters(model),
        "dev_cer": rates.cer,
        "dev_wer": rates.wer,
        "dev_loss": dev_loss(stats, job),
        "decode_seconds": seconds,
    }


def _status_of(error: Exception) -> str:
    if isinstance(error, DivergedError):
        return "diverged"
    out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return "out_of_memory" if out_of_memory or "allocate memory" in str(error) else "error"


def evaluate(job: Job) -> Outcome:
    """A fault of the individual becomes its result; one of the disk or the data is raised."""
    job.folder.mkdir(parents=True, exist_ok=True)
    # On a cluster, a worker that was given up for lost may still be at work here.
    with FileLock(job.folder / ".lock"):
        if (job.folder / RESULT).exists():
            earlier = Outcome(**read_json(job.folder / RESULT))
            if earlier.status in ("ok", "stopped"):
                return earlier
        return _evaluate(job)


def _evaluate(job: Job) -> Outcome:
    started, facts = time.monotonic(), dict[str, Any](status="ok", seconds=0)
    with logging_to(job.folder / LOG):
        try:
            if job.config["max_epoch"]:
                _train(job, facts)
            if facts["status"] == "ok":
                facts |= _score(job)
        except Exception as error:
            if isinstance(error, OSError | UserError) and _status_of(error) == "error":
                raise
            log.exception("Failed")
            facts |= {"status": _status_of(error), "cause": reason(error)}
    facts["seconds"] = round(max(time.monotonic() - started, facts["seconds"]), 2)
    outcome = Outcome(**facts)
    write_json(job.folder / RESULT, outcome.model_dump())
    return outcome


def epoch_seconds(job: Job) -> float:
    """An epoch's time, estimated from an evenly spread part of the training set."""
    everything = sorted(job.train.utterances, key=lambda u: u.seconds)
    step = -(-len(everything) // PROBE_UTTERANCES)
    part = replace(job.train, utterances=tuple(everything[::step]))
    with tempfile.TemporaryDirectory() as scratch:
        copy_side_files(job.config, job.base, Path(scratch))
        config = job.config | {"max_epoch": 2}
        trainer = Trainer(
            replace(job, folder=Path(scratch), cache=Path(scratch), config=config, train=part)
        )
        for epoch in (1, 2):  # The first one compiles.
            started = time.monotonic()
            trainer.train_epoch(epoch)
            trained = time.monotonic()
            trainer.validate()
    scale = sum(u.seconds for u in everything) / sum(u.seconds for u in part.utterances)
    return (trained - started) * scale + time.monotonic() - trained
