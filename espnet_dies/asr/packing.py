"""ESPnet's packed form of an exported model."""

import io
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from espnet2.main_funcs.pack_funcs import pack

from espnet_dies.files import write
from espnet_dies.search.job import CONFIG, LM_CONFIG, LM_WEIGHTS, WEIGHTS


def pack_model(export: Path, archive: Path) -> None:
    """ESPnet's zip, which `Speech2Text.from_pretrained` and `espnet_model_zoo` read."""
    weights, configs = {"asr_model_file": WEIGHTS}, {"asr_train_config": CONFIG}
    if (export / LM_CONFIG).exists():
        weights["lm_file"], configs["lm_train_config"] = LM_WEIGHTS, LM_CONFIG
    own = (*weights.values(), *configs.values(), archive.name)
    others = sorted(p.name for p in export.glob("[!.]*") if p.is_file() and p.name not in own)
    with tempfile.TemporaryDirectory() as scratch:
        with chdir(export), redirect_stdout(io.StringIO()):
            packed = Path(scratch, "model.zip")
            pack(weights, configs, packed, others)
        write(archive, packed.read_bytes())
