"""`run.json`: what a search was started with, and what a resumed one must share with it."""

import json
import logging
from dataclasses import replace
from importlib.metadata import version

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.errors import UserError
from espnet_dies.files import Tree
from espnet_dies.inputs import DEFAULT_RATE
from espnet_dies.search.config import Relay
from espnet_dies.search.request import Request
from espnet_dies.search.run_directory import FORMAT, INITIAL, RunDirectory
from espnet_dies.trees import flatten

LIBRARIES = ("espnet-dies", "espnet", "torch", "numba", "numpy", "cma")
FINAL_SCORING = ("lm", "decode.lm_weight")  # The search itself never reads these.

log = logging.getLogger(__name__)


def make_manifest(request: Request, train: DataSet, valid: DataSet) -> Tree:
    return {
        "format": FORMAT,
        "search": json.loads(json.dumps(request.identity(), default=str)),
        "generations": request.config.generations,
        "data": {
            name: {
                "path": str(data.folder.absolute()),
                "fingerprint": data.fingerprint,
                "utterances": len(data.utterances),
                "characters": sum(map(len, data.texts.values())),
                "longest_seconds": max(u.seconds for u in data.utterances),
            }
            for name, data in (("train", train), ("valid", valid))
        },
        "versions": {name: version(name) for name in LIBRARIES},
    }


def as_begun(request: Request, run: RunDirectory) -> Request:
    """Presets turn on settings that older formats lack, whose searches must go on without them."""
    config = request.config
    begun = run.manifest()["format"] if run.manifest_file.exists() else FORMAT
    if begun < 2:
        training = config.training.model_copy(update={"refit": False})
        config = config.model_copy(update={"training": training})
    if begun < 3:
        finish = config.finish.model_copy(update={"relay": Relay()})
        config = config.model_copy(update={"finish": finish})
    return replace(request, config=config)


def _binding(manifest: Tree) -> Tree:
    data = {f"{name} data": part["fingerprint"] for name, part in manifest["data"].items()}
    stated = {"asr_config.frontend_conf.fs": DEFAULT_RATE} | flatten(manifest["search"] | data)
    return {key: value for key, value in stated.items() if key not in FINAL_SCORING}


def check_same(run: RunDirectory, manifest: Tree) -> None:
    before = run.manifest()
    old, new = _binding(before), _binding(manifest)
    differences = [
        f"{run.path}: {key} was {old.get(key)}, and is now {new.get(key)}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    initial = run.results().get(INITIAL)
    if differences and initial and not initial.ok:
        run.clear()  # Nothing was trained, and the change is presumably the mend.
    elif differences:
        raise UserError(*differences, "Undo that to resume, or choose another --exp or --tag.")
    elif before["versions"] != manifest["versions"]:
        log.warning("This search began with %s; new results may differ.", before["versions"])
