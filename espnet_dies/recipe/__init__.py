"""The recipe as shipped in the package: `run.sh`, `conf/` and `local/`."""

from pathlib import Path

RECIPE = Path(__file__).parent
PRESETS = RECIPE / "conf"
