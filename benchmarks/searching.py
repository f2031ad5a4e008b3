"""Whole commands, as a user runs them."""

import contextlib
import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from espnet_dies.corpus.data_dir import read_table, write_table
from espnet_dies.files import read_json, write_json
from espnet_dies.search.job import CURVE, RESULT
from espnet_dies.search.records import Generation
from espnet_dies.search.run_directory import INITIAL, RunDirectory
from espnet_dies.tables import Table

SHORT = ("asr.max_epoch=1", "inherit.epochs=3", "generations=1", "finish.epochs=0")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    resident: list[float]  # GiB of the largest process, over time.
    disk: int  # The most bytes that the run directory held.


def run(*arguments: object, status: int = 0, exp: Path | None = None) -> Usage:
    command = [sys.executable, "-m", "espnet_dies", *map(str, arguments)]
    started, cpu, resident = time.perf_counter(), dict[int, float](), [0.0]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    disk = 0
    while True:
        with contextlib.suppress(psutil.Error, FileNotFoundError):
            family = [process, *process.children()]
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            resident.append(max(member.memory_info().rss for member in family) / 2**30)
            disk = max(disk, sum(p.stat().st_size for p in exp.rglob("*")) if exp else 0)
        with contextlib.suppress(subprocess.TimeoutExpired):
            said = process.communicate(timeout=0.5)[1]
            break
    if process.returncode != status:
        raise RuntimeError(said.decode())
    return Usage(time.perf_counter() - started, sum(cpu.values()), resident, disk)


def search(work: Path, exp: str, *more: object, config: str = "search", status: int = 0) -> Usage:
    sets = ["--train", work / "data/train_nodev", "--valid", work / "data/train_dev"]
    return run("search", config, *sets, "--exp", work / exp, *more, status=status, exp=work / exp)


def trained_model(work: Path) -> Path:
    if not (work / "model").exists():
        search(work, "initial", "generations=0")
        run("export", work / "initial", work / "model")
    return work / "model"


def _thousand(exp: Path, copy: Path) -> Path:
    """A run directory of 1,000 individuals: the initial one's files, under made-up figures."""
    run, rng = RunDirectory(shutil.copytree(exp, copy)), random.Random(0)
    initial = run.results()[INITIAL]
    for number in range(1, 41):
        elder = f"g{number - 1:02}-00"
        facts = {"generation": number, "kind": "child", "teacher": elder, "parent": elder}
        ids = [f"g{number:02}-{k:02}" for k in range(25)]
        children = [initial.individual.model_copy(update=facts | {"id": name}) for name in ids]
        run.save_generation(f"{number:05}", Generation(individuals=children))
        for name in ids:
            shutil.copytree(run.folder(INITIAL), run.folder(name), copy_function=os.link)
            figures = {"params": rng.randrange(10**5, 10**7), "dev_cer": rng.uniform(5, 30)}
            write_json(run.folder(name) / RESULT, initial.outcome.model_dump() | figures)
    return copy


def commands(work: Path, model: Path) -> Table:
    search(work, "tiny", "generations=0", "asr.max_epoch=1")
    audio = sorted(work.glob("data/*/wav/*.wav"))
    report = ("report", large := _thousand(work / "tiny", work / "large"), "--out", work / "report")
    runs = {
        "--help": run("--help"),
        "status, 1,001 individuals": run("status", large),
        "report --page_only, 1,001 individuals": run(*report, "--page_only"),
        "report, with PDF and PNG": run(*report),
        "a config error": search(work, "none", "populaton=3", status=1),
        "export": run("export", work / "tiny", work / "tiny model"),
        "score, 130 utterances": run("score", model, "--data", work / "data/test"),
        "transcribe, 1 file": run("transcribe", model, audio[0]),
        f"transcribe, {len(audio)} files": run("transcribe", model, *audio),
    }
    return [["command", "seconds"], *([name, f"{used.seconds:.2f}"] for name, used in runs.items())]


def useful_seconds(exp: Path) -> float:
    """The workers' time in epochs and in beam search."""
    run = RunDirectory(exp)
    return sum(
        result.outcome.decode_seconds
        + sum(row["seconds"] for row in read_json(run.folder(name) / CURVE))
        for name, result in run.results().items()
    )


def scaling(work: Path) -> Table:
    table, alone = [["workers", "seconds", "× one", "cores busy", "training or decoding"]], 0.0
    for workers in (1, 2):
        used = search(work, f"nj{workers}", *SHORT, "--nj", workers)
        alone, capacity = alone or used.seconds, workers * used.seconds
        shares = (
            used.cpu_seconds / capacity,
            useful_seconds(work / f"nj{workers}") / used.cpu_seconds,
        )
        speed = f"{alone / used.seconds:.2f}"
        table.append([str(workers), f"{used.seconds:.0f}", speed, *(f"{s:.0%}" for s in shares)])
    return table


def sharing_a_gpu(work: Path) -> Table:
    """One generation of the default, timed from its children's logs to leave out start-up."""
    table, alone = [["workers on one GPU", "a generation of 8, s", "× one"]], 0.0
    for workers in (1, 4, 8):
        search(work, f"gpu{workers}", *SHORT, "inherit.epochs=2", "--nj", workers, "--ngpu", 1)
        run = RunDirectory(work / f"gpu{workers}")
        ends = [(run.folder(name) / RESULT).stat().st_mtime for name in run.results()]
        alone = alone or max(ends) - ends[0]
        seconds = max(ends) - ends[0]
        table.append([str(workers), f"{seconds:.1f}", f"{alone / seconds:.1f}"])
    return table


def _part(work: Path, name: str, count: int) -> Path:
    """Evenly spread utterances of a set."""
    for file in ("wav.scp", "text"):
        rows = list(read_table(work / "data" / name / file, []).items())
        write_table(work / f"{name}{count}" / file, dict(rows[:: len(rows) // count][:count]))
    return work / f"{name}{count}"


def memory(work: Path) -> Table:
    """The paper's preset for an epoch each: on all of AN4, then all its individuals on a little."""
    wide = [f"genes.{gene}.init=1024" for gene in ("eunits", "eprojs", "dunits", "adim")]
    few = ("--valid", _part(work, "train_dev", 2), "decode.beam_size=2")
    searches: dict[str, tuple[object, ...]] = {
        "the initial model, all of AN4": ("generations=0",),
        "every width at 1024, a batch": (
            "generations=0",
            *wide,
            *few,
            "--train",
            _part(work, "train_nodev", 30),
        ),
        "226 individuals, 4 utterances": (*few, "--train", _part(work, "train_nodev", 4)),
    }
    table = [["search", "a worker's peak GiB in each quarter of the run", "peak disk, MB"]]
    for number, (name, more) in enumerate(searches.items()):
        used = search(work, f"memory{number}", "asr.max_epoch=1", *more, config="search_paper")
        size = -(-len(used.resident) // 4)
        peaks = (max(used.resident[i : i + size]) for i in range(0, len(used.resident), size))
        table.append([name, ", ".join(f"{peak:.2f}" for peak in peaks), f"{used.disk / 1e6:.0f}"])
    return table


def precision(work: Path) -> Table:
    """A narrow copy of the default's initial model, to keep this to minutes."""
    narrow = [f"asr.encoder_conf.{size}_size=48" for size in ("hidden", "output")]
    table = [["precision", "dev CER by seed"]]
    for dtype in ("float32", "bfloat16"):
        rates = []
        for seed in range(3):
            settings = (f"seed={seed}", f"training.precision={dtype}", "asr.max_epoch=25", *narrow)
            search(work, f"{dtype}{seed}", "generations=0", "--nj", 1, *settings)
            rates.append(RunDirectory(work / f"{dtype}{seed}").choose().outcome.dev_cer)
        table.append([dtype, ", ".join(f"{rate:.2f}" for rate in rates)])
    return table


def corpus_size(work: Path) -> Table:
    table = [["training set", "checks, features and two epochs, CPU s", "peak GiB"]]
    for times in (1, 10):
        for name in ("wav.scp", "text"):
            rows = read_table(work / "data/train_nodev" / name, [])
            copies = {f"{key}-{n}": value for key, value in rows.items() for n in range(times)}
            write_table(work / f"x{times}" / name, copies)
        one = ("--train", work / f"x{times}", "generations=0", "asr.max_epoch=2", "--nj", 1)
        used = search(work, f"size{times}", *one)
        figures = f"{used.cpu_seconds:.0f}", f"{max(used.resident):.2f}"
        table.append([f"{times} × AN4", *figures])
    return table
