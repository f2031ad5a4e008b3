"""AN4=DIR python -m benchmarks [PART ...]. Run it while the machine is otherwise idle."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import decoding, phonemes, searching, training
from espnet_dies.corpus.an4 import prepare_an4
from espnet_dies.tables import Table, markdown_table

PARTS = (
    "training",
    "teaching",
    "decoding",
    "commands",
    "search",
    "memory",
    "corpus",
    "precision",
    "phonemes",
)
GPU_PARTS = ("gpu", "gpu_sharing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"{', '.join(PARTS)} (the default), {', '.join(GPU_PARTS)}"
    parser.add_argument("parts", nargs="*", help=f"any of {names}")
    parser.add_argument("--every", type=int, default=1, help="train on every N-th batch only")
    parser.add_argument("--model", type=Path, help="an export to decode with, or one is trained")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, *GPU_PARTS}:
        parser.error(f"unknown part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        work, an4 = Path(scratch), os.environ.get("AN4")
        prepare_an4(work / "data", Path(an4) if an4 else None, Path("downloads"))

        def model() -> Path:
            return options.model or searching.trained_model(work)

        tables: dict[str, Callable[[], Table]] = {
            "training": lambda: training.against_stock(work, options.every),
            "teaching": lambda: training.with_teacher(work, options.every),
            "decoding": lambda: decoding.against_stock(model(), work / "data/test"),
            "commands": lambda: searching.commands(work, model()),
            "search": lambda: searching.scaling(work),
            "memory": lambda: searching.memory(work),
            "precision": lambda: searching.precision(work),
            "corpus": lambda: searching.corpus_size(work),
            "phonemes": phonemes.paper_size,
            "gpu": lambda: training.on_gpu(work),
            "gpu_sharing": lambda: searching.sharing_a_gpu(work),
        }
        for part in options.parts or PARTS:
            print(f"\n{markdown_table(tables[part]())}", flush=True)


if __name__ == "__main__":
    main()
