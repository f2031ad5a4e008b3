"""Decoding test sets after the search. Nothing here is read back by a search."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from espnet_dies.corpus.data_dir import read_data_dir, write_table
from espnet_dies.corpus.scoring import error_rates
from espnet_dies.errors import UserError
from espnet_dies.files import read_yaml, write_json
from espnet_dies.inputs import takes_features
from espnet_dies.search import exports, tasks
from espnet_dies.search.job import CONFIG, WEIGHTS
from espnet_dies.search.run_directory import DEV, SCORE, RunDirectory
from espnet_dies.search.site import Machines
from espnet_dies.search.summary import shortlist


def decode_shortlist(run: RunDirectory, folders: Sequence[Path], machines: Machines) -> None:
    """Score the initial individual and the front on each set, and export the chosen model."""
    chosen, listed = run.choose(), shortlist(run.results())
    names = [folder.resolve().name for folder in folders]
    names = [f"{name}_set" if name == DEV else name for name in names]  # That is the search's own.
    if len(set(names)) < len(names):
        raise UserError("test sets go by their folders' names; rename one of two that share a name")
    features = takes_features(read_yaml(run.base / CONFIG))
    useful = max(len(listed) * len(folders), 1)
    with run.locked(), machines.open(min(machines.count(useful), useful), run.path) as pool:
        work, decoding = [], run.decoding()
        for name, folder in zip(names, folders, strict=True):
            data = read_data_dir(folder, features)
            run.save_references(name, data)
            for result in listed:
                if run.scores(result.id).get(name, {}).get("fingerprint") != data.fingerprint:
                    model = run.folder(result.id)
                    future = pool.submit(tasks.recognise, model, data, decoding, run.cache, run.lm)
                    work.append((model / f"decode_{name}", data, future))
        for out, data, future in work:
            write_table(out / "text", future.result())
            rates = asdict(error_rates(data.texts, future.result()))
            write_json(out / SCORE, rates | {"fingerprint": data.fingerprint})
        exports.check_target(run.chosen)
        decoding, card = exports.describe_export(run, chosen)
        exported = exports.read_export(run.chosen)[1] if (run.chosen / WEIGHTS).exists() else {}
        if any(exported.get(key) != card[key] for key in ("id", "scores", "lm")):
            model = run.folder(chosen.id)
            pool.submit(tasks.export_model, model, run.chosen, decoding, card, run.lm).result()
