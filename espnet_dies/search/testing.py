"""Decoding test sets after the search. Nothing here is read back by a search."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from espnet_dies.corpus.data_dir import read_data_dir, write_table
from espnet_dies.corpus.scoring import error_rates
from espnet_dies.errors import UserError
from espnet_dies.files import write_json
from espnet_dies.search import exports, machine, tasks
from espnet_dies.search.job import WEIGHTS
from espnet_dies.search.pool import WorkerPool
from espnet_dies.search.run_directory import SCORE, RunDirectory
from espnet_dies.search.summary import shortlist


def decode_shortlist(run: RunDirectory, folders: Sequence[Path], workers: int | None) -> None:
    """Score the initial individual and the front on each set, and export the chosen model."""
    chosen = run.choose()
    if len({folder.resolve().name for folder in folders}) < len(folders):
        raise UserError("two test sets have the same folder name; rename one")
    decoding, card = exports.describe_export(run, chosen)
    listed = shortlist(run.results())
    workers = min(workers or machine.default_workers(), len(listed))
    with run.locked(), WorkerPool(workers) as pool:
        work = []
        for data in map(read_data_dir, folders):
            name = data.folder.resolve().name
            for result in listed:
                if run.scores(result.id).get(name, {}).get("fingerprint") != data.fingerprint:
                    model = run.folder(result.id)
                    future = pool.submit(tasks.recognise, model, data, decoding, run.cache)
                    work.append((model / f"decode_{name}", data, future))
        exports.check_target(run.chosen)
        if (
            not (run.chosen / WEIGHTS).exists()
            or exports.read_export(run.chosen)[1]["id"] != chosen.id
        ):
            pool.submit(
                tasks.export_model, run.folder(chosen.id), run.chosen, decoding, card
            ).result()
        for out, data, future in work:
            write_table(out / "text", future.result())
            rates = asdict(error_rates(data.texts, future.result()))
            write_json(out / SCORE, rates | {"fingerprint": data.fingerprint})
