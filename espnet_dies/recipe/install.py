"""Adding `egs2/an4/dies1` to an ESPnet checkout."""

from pathlib import Path

from espnet_dies.errors import UserError
from espnet_dies.files import write
from espnet_dies.recipe import RECIPE

TEMPLATE = Path("../../TEMPLATE/asr1")
LINKED = ("asr.sh", "path.sh", "db.sh", "pyscripts", "scripts", "steps", "utils")


def install_recipe(root: Path) -> tuple[Path, list[Path]]:
    """Returns the recipe's folder, and the files there that differ from ours and were kept."""
    template, target = root / "egs2/TEMPLATE/asr1", root / "egs2/an4/dies1"
    if not (template / "asr.sh").is_file():
        raise UserError(f"{root}: has no egs2/TEMPLATE/asr1/asr.sh; give an ESPnet checkout's root")
    ours = ("run.sh", "conf/*.yaml", "local/*.sh")
    files = [(RECIPE, path) for pattern in ours for path in RECIPE.glob(pattern)]
    files += [(template, path) for p in ("cmd.sh", "conf/*.conf") for path in template.glob(p)]
    kept = []
    for folder, source in files:
        copy = target / source.relative_to(folder)
        if not copy.exists():
            write(copy, source.read_bytes())
            copy.chmod(0o755 if copy.suffix == ".sh" else 0o644)
        elif copy.read_bytes() != source.read_bytes():
            kept.append(copy)
    for name in LINKED:
        if not (target / name).exists(follow_symlinks=False):
            (target / name).symlink_to(TEMPLATE / name)
    return target, kept
