"""The stages of `egs2/an4/mlp1`, numbered as in asr.sh, under `data/` and `exp/`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from espnet_dies.errors import UserError
from espnet_dies.phonemes.an4 import SETS, segment_an4, segment_mini_an4
from espnet_dies.phonemes.comparison import compare, workers
from espnet_dies.phonemes.config import Comparison
from espnet_dies.phonemes.timit import prepare_timit

LAST_DATA_STAGE, TRAINING, TESTING = 5, 11, 12

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    corpus: str  # an4, mini_an4 or timit.
    copy: Path | None  # The user's copy of it.
    nj: int | None = None

    @property
    def data(self) -> Path:
        return Path("data", f"{self.corpus}_phones")

    def _is_prepared(self) -> bool:
        """The listing is written last, and its paths are absolute, so it also shows a move."""
        listing = self.data / SETS[-1] / "wav.scp"
        first = listing.read_text().partition("\n")[0] if listing.exists() else ""
        return Path(first.partition(" ")[2]).is_file()

    def prepare(self) -> None:
        log.info("Stages 1-5: phone segments in %s", self.data)
        if self.corpus == "timit" and self.copy:
            prepare_timit(self.copy, self.data)
            return
        with workers(self.nj) as executor:
            if self.corpus == "an4":
                segment_an4(self.data, self.copy, Path("downloads"), executor)
            else:
                segment_mini_an4(self.data, executor)

    def run(self, config: Comparison, tag: str, stage: int = 1, stop_stage: int = 13) -> None:
        """What an earlier stage should have made, and has not, is made first."""
        if stage > stop_stage:
            raise UserError(f"--stage {stage} is after --stop_stage {stop_stage}")
        if "/" in tag or tag.startswith("."):
            raise UserError(f"--tag is a plain name, not '{tag}'")
        if stage <= LAST_DATA_STAGE or not self._is_prepared():
            self.prepare()
        if stop_stage >= TRAINING:
            exp = Path("exp", self.data.name, tag)
            train, valid, test = (self.data / name for name in SETS)
            log.info("Stages 11-13: training and results in %s", exp)
            table = compare(
                config, train, valid, test if stop_stage >= TESTING else None, exp, self.nj
            )
            log.info("\n%s\n\nResults: %s", table, exp / "RESULTS.md")
            if self.corpus == "mini_an4":
                log.info("These rates mean nothing: the sample has seven utterances.")
