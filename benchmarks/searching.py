"""Whole commands, as a user runs them."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from espnet_dies.corpus.data_dir import read_table, write_table
from espnet_dies.files import read_json
from espnet_dies.search.job import CURVE
from espnet_dies.search.run_directory import RunDirectory
from espnet_dies.tables import Table

SHORT = ("asr.max_epoch=2", "inherit.epochs=4", "generations=2", "finish.epochs=0")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    resident: list[float]  # GiB of the largest process, over time.


def run(*arguments: object, status: int = 0) -> Usage:
    command = [sys.executable, "-m", "espnet_dies", *map(str, arguments)]
    started, cpu, resident = time.perf_counter(), dict[int, float](), [0.0]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while True:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children()]
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            resident.append(max(member.memory_info().rss for member in family) / 2**30)
        with contextlib.suppress(subprocess.TimeoutExpired):
            said = process.communicate(timeout=0.5)[1]
            break
    if process.returncode != status:
        raise RuntimeError(said.decode())
    return Usage(time.perf_counter() - started, sum(cpu.values()), resident)


def search(work: Path, exp: str, *more: object, config: str = "search", status: int = 0) -> Usage:
    sets = ["--train", work / "data/train_nodev", "--valid", work / "data/train_dev"]
    return run("search", config, *sets, "--exp", work / exp, *more, status=status)


def trained_model(work: Path) -> Path:
    if not (work / "model").exists():
        search(work, "initial", "generations=0")
        run("export", work / "initial", work / "model")
    return work / "model"


def commands(work: Path, model: Path) -> Table:
    search(work, "tiny", "generations=0", config="search_mini")
    audio = sorted(work.glob("data/*/wav/*.wav"))
    runs = {
        "--help": run("--help"),
        "status": run("status", work / "tiny"),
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


def _first(work: Path, count: int) -> Path:
    for name in ("wav.scp", "text"):
        rows = read_table(work / "data/train_nodev" / name, [])
        write_table(work / f"first{count}" / name, dict(list(rows.items())[:count]))
    return work / f"first{count}"


def memory(work: Path) -> Table:
    """Few utterances, since a batch sets the peak; the largest genes give the worst case."""
    largest = [f"genes.{gene}.init=1024" for gene in ("eunits", "eprojs", "dunits", "adim")]
    one = ("asr.max_epoch=1", "generations=0")
    many = ("asr.max_epoch=1", "inherit.epochs=1", "generations=25", "finish.epochs=0")
    small = ("--train", _first(work, 60))
    runs = {
        "the paper's initial model": search(work, "m1", *one, config="search_paper"),
        "its widths all at 1024": search(work, "m2", *one, *largest, *small, config="search_paper"),
        "201 individuals": search(work, "m3", *many, *small, "decode.beam_size=2", "--nj", 1),
    }
    table = [["search", "peak GiB in each quarter of the run"]]
    for name, used in runs.items():
        size = -(-len(used.resident) // 4)
        peaks = (max(used.resident[i : i + size]) for i in range(0, len(used.resident), size))
        table.append([name, ", ".join(f"{peak:.2f}" for peak in peaks)])
    return table


def corpus_size(work: Path) -> Table:
    table = [["training set", "whole command, s", "an epoch, s", "peak GiB"]]
    for times in (1, 10):
        for name in ("wav.scp", "text"):
            rows = read_table(work / "data/train_nodev" / name, [])
            copies = {f"{key}-{n}": value for key, value in rows.items() for n in range(times)}
            write_table(work / f"x{times}" / name, copies)
        one = ("--train", work / f"x{times}", "generations=0", "asr.max_epoch=2", "--nj", 1)
        used = search(work, f"size{times}", *one)
        epoch = read_json(work / f"size{times}/individuals/g00-00" / CURVE)[-1]["seconds"]
        figures = f"{used.seconds:.0f}", f"{epoch:.1f}", f"{max(used.resident):.2f}"
        table.append([f"{times} × AN4", *figures])
    return table
