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
from espnet_dies.search.run_directory import DEV, SCORE, RunDirectory
from espnet_dies.search.summary import shortlist


def decode_shortlist(run: RunDirectory, folders: Sequence[Path], workers: int | None) -> None:
    """Score the initial individual and the front on each set, and export the chosen model."""
    chosen = run.choose()
    names = [folder.resolve().name for folder in folders]
    if len({DEV, *names}) <= len(names):
        raise UserError(
            f"test sets go by their folders' names, which must differ and not be '{DEV}'"
        )
    listed = shortlist(run.results())
    workers = min(workers or machine.default_workers(), len(listed))
    with run.locked(), WorkerPool(workers) as pool:
        work = []
        for name, data in zip(names, map(read_data_dir, folders), strict=True):
            run.save_references(name, data)
            for result in listed:
                if run.scores(result.id).get(name, {}).get("fingerprint") != data.fingerprint:
                    model = run.folder(result.id)
                    future = pool.submit(tasks.recognise, model, data, run.decoding(), run.cache)
                    work.append((model / f"decode_{name}", data, future))
        for out, data, future in work:
            write_table(out / "text", future.result())
            rates = asdict(error_rates(data.texts, future.result()))
            write_json(out / SCORE, rates | {"fingerprint": data.fingerprint})
        exports.check_target(run.chosen)
        decoding, card = exports.describe_export(run, chosen)
        exported = exports.read_export(run.chosen)[1] if (run.chosen / WEIGHTS).exists() else {}
        if any(exported.get(key) != card[key] for key in ("id", "scores")):
            model = run.folder(chosen.id)
            pool.submit(tasks.export_model, model, run.chosen, decoding, card).result()
