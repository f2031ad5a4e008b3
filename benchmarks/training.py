"""An epoch of each preset's initial model, beside stock ESPnet."""

import argparse
import statistics
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.isolation import isolated
from espnet_dies.search.breeding import initial_individual
from espnet_dies.search.job import CONFIG, WEIGHTS, Job
from espnet_dies.search.request import read_request
from espnet_dies.search.setup import open_experiment
from espnet_dies.search.site import Machines, Site
from espnet_dies.tables import Table

# The default preset's model at the paper's frame rate, with an optimiser that stock has.
PLAIN = (
    "training.muon=false",
    "asr.frontend_conf.hop_length=160",
    "asr.encoder_conf.subsample=[2,2]",
)
MODELS = {"paper's initial": ("search_paper", ()), "1 M, augmented": ("search", PLAIN)}
REPEATS = 3


@cache
def initial_job(work: Path, name: str) -> Job:
    """Its batches keep their utterances, so that every trainer gets the same ones."""
    preset, overrides = MODELS[name]
    request = read_request(preset, [*overrides, "training.shuffle=0"])
    sets, exp = (work / "data/train_nodev", work / "data/train_dev"), work / name
    with open_experiment(request, Site(*sets, exp, Machines(1))) as opened:
        return opened.job(initial_individual(opened, opened.blueprint.asr["max_epoch"]))


def _trainer(job: Job, every: int) -> tuple[Any, float]:
    """With every N-th batch, and the factor from their frames to a whole epoch's."""
    from espnet_dies.asr.model import copy_side_files
    from espnet_dies.asr.trainer import Trainer

    copy_side_files(job.config, job.base, job.folder)
    trainer = Trainer(job)
    lengths, trainer.batches = (
        trainer.train_set.features.lengths,
        trainer.batches[every // 2 :: every],
    )
    return trainer, lengths.sum() / sum(lengths[batch].sum() for batch in trainer.batches)


def _flops(trainer: Any) -> float:
    """The weights' products over one epoch's unpadded frames and tokens, forward and backward."""
    model, frames = trainer.model.student, trainer.train_set.features.lengths
    tokens = [len(text) + 1 for text in trainer.train_set.tokens]
    stack, total = model.encoder.enc[0], 0
    for layer in range(stack.elayers):
        rnn = getattr(stack, f"birnn{layer}")
        inputs = 2 * rnn.weight_ih_l0.numel() * (3 if layer else 2)  # Features take no gradient.
        total += frames.sum() * (inputs + 6 * rnn.weight_hh_l0.numel())
        frames = (frames + 1) // stack.subsample[layer + 1]
        total += frames.sum() * 3 * getattr(stack, f"bt{layer}").weight.numel()
    for name, weight in (*model.decoder.named_parameters(), *model.ctc.named_parameters()):
        if weight.dim() > 1 and "embed" not in name:
            per_frame = "mlp_enc" in name or "ctc_lo" in name
            per_pair = any(part in name for part in ("mlp_att", "loc_conv", "gvec"))
            rows = frames.sum() if per_frame else frames @ tokens if per_pair else sum(tokens)
            total += 3 * rows * weight.numel()
    return 2.0 * total


def our_epoch(job: Job, every: int) -> tuple[float, float]:
    """Median seconds after a first epoch, which loads the kernels; and the epoch's FLOP."""
    from espnet_dies.asr.evaluate import prepare_process

    prepare_process()
    (trainer, scale), seconds = _trainer(job, every), []
    for epoch in range(1 + REPEATS):
        started = time.perf_counter()
        trainer.train_epoch(epoch + 1)
        seconds.append(time.perf_counter() - started)
    return scale * statistics.median(seconds[1:]), _flops(trainer)


def stock_epoch(job: Job, every: int, passes: int = 1) -> float:
    """Stock's model and optimiser on the same batches, spared its front end and data loader.

    The last of `passes` is timed. On a GPU, the job's precision stands for stock's `use_amp`.
    """
    import numpy as np
    import torch
    from espnet2.tasks.asr import ASRTask

    from espnet_dies.asr.model import build_stock, resolve
    from espnet_dies.asr.precision import Precision

    trainer, scale = _trainer(job, every)
    model, rng = build_stock(resolve(job.config, job.folder)), np.random.default_rng(0)
    model.load_state_dict(trainer.model.student.state_dict())
    model.to(job.device).frontend = None
    (optimiser,) = ASRTask.build_optimizers(argparse.Namespace(**job.config), model)
    batches = [trainer.draw_batch(b, rng) for b in trainer.batches]
    precision = Precision.choose("float32", "cpu") if job.device == "cpu" else trainer.precision
    scaler = precision.scaler()
    for group in [batches[:1], *[batches] * passes]:
        started = time.perf_counter()
        for batch in group:
            with precision.autocast():
                loss = model(batch.speech.clone(), *batch.tensors[1:])[0]
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), job.config["grad_clip"])
            if norm.isfinite():
                scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
    return scale * (time.perf_counter() - started)


def multiply_rate(dtype: str) -> float:
    """Torch's best FLOP a second on square matrices."""
    import torch

    rates = []
    for size in [1024] * 20 + [2048] * 5:
        a = torch.randn(size, size).to(getattr(torch, dtype))
        started = time.perf_counter()
        torch.mm(a, a)
        rates.append(2 * size**3 / (time.perf_counter() - started))
    return max(rates)


def _with(job: Job, part: str, **values: Any) -> Job:
    changed = getattr(job.learning, part).model_copy(update=values)
    return replace(job, learning=job.learning.model_copy(update={part: changed}))


def against_stock(work: Path, every: int) -> Table:
    from espnet_dies.asr.fast.simd import FAST_BFLOAT16

    dtypes = ("float32", "bfloat16") if FAST_BFLOAT16 else ("float32",)
    rates = {dtype: isolated(multiply_rate, dtype)[0] for dtype in dtypes}
    print(
        "Torch multiplies at", ", ".join(f"{r / 1e9:.0f} GFLOP/s in {d}" for d, r in rates.items())
    )
    table = [["model", "trainer", "epoch, s", "× stock", "× tuned", "of multiply rate", "peak GiB"]]
    for name in MODELS:
        job = initial_job(work, name)
        (stock, stock_peak), (tuned, tuned_peak) = (
            isolated(stock_epoch, job, every, tuned=tuned) for tuned in (False, True)
        )
        runs = [
            ("stock", stock, "float32", stock_peak),
            ("stock, tuned", tuned, "float32", tuned_peak),
        ]
        for dtype in rates:
            (seconds, flops), peak = isolated(
                our_epoch, _with(job, "training", precision=dtype), every
            )
            runs.append((f"ours, {dtype}", seconds, dtype, peak))
        for trainer, seconds, dtype, peak in runs:
            figures = (f"{seconds:.2f}", f"{stock / seconds:.1f}", f"{tuned / seconds:.1f}")
            table.append(
                [name, trainer, *figures, f"{flops / seconds / rates[dtype]:.0%}", f"{peak:.2f}"]
            )
    return table


def on_gpu(work: Path) -> Table:
    table = [["model", "trainer", "epoch, s", "× stock"]]
    for name in MODELS:
        job = replace(initial_job(work, name), device="cuda")
        plain = _with(job, "training", precision="float32")
        runs = {
            "stock": isolated(stock_epoch, plain, 1, 2)[0],
            "stock, use_amp": isolated(stock_epoch, job, 1, 2)[0],
            "ours, float32": isolated(our_epoch, plain, 1)[0][0],
            "ours, float16": isolated(our_epoch, job, 1)[0][0],
        }
        table += [[name, k, f"{s:.2f}", f"{runs['stock'] / s:.1f}"] for k, s in runs.items()]
    return table


def _write_teacher(job: Job, folder: Path) -> None:
    from espnet_dies.asr.checkpoints import save
    from espnet_dies.asr.model import build_stock, copy_side_files, resolve
    from espnet_dies.files import write_yaml

    copy_side_files(job.config, job.base, folder)
    write_yaml(folder / CONFIG, job.config)
    save(folder / WEIGHTS, build_stock(resolve(job.config, folder)).state_dict())


def with_teacher(work: Path, every: int) -> Table:
    table = [["model", "teacher", "alone, s", "taught, s", "added"]]
    for name, heard in zip(MODELS, ("clean", "augmented"), strict=True):
        job = _with(initial_job(work, name), "teaching", input=heard)
        isolated(_write_teacher, job, teacher := work / f"teacher of {name}")
        alone, taught = (
            isolated(our_epoch, replace(job, teacher=folder), every)[0][0]
            for folder in (None, teacher)
        )
        kind = "cached" if heard == "clean" else "live"
        table.append([name, kind, f"{alone:.2f}", f"{taught:.2f}", f"{taught / alone - 1:.0%}"])
    return table
