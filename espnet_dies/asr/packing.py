"""ESPnet's packed form of an exported model."""

import io
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from espnet2.main_funcs.pack_funcs import pack

from espnet_dies.files import write
from espnet_dies.search.job import CONFIG, WEIGHTS


def pack_model(export: Path, archive: Path) -> None:
    """ESPnet's zip, which `Speech2Text.from_pretrained` and `espnet_model_zoo` read."""
    own = (CONFIG, WEIGHTS, archive.name)
    others = sorted(p.name for p in export.glob("[!.]*") if p.is_file() and p.name not in own)
    with tempfile.TemporaryDirectory() as scratch:
        with chdir(export), redirect_stdout(io.StringIO()):
            packed = Path(scratch, "model.zip")
            pack({"asr_model_file": WEIGHTS}, {"asr_train_config": CONFIG}, packed, others)
        write(archive, packed.read_bytes())
