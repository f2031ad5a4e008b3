"""Text to token ids and back, as a config's `token_type` says."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from espnet2.text.build_tokenizer import build_tokenizer
from espnet2.text.cleaner import TextCleaner
from espnet2.text.token_id_converter import TokenIDConverter

from espnet_dies.errors import UserError, examples
from espnet_dies.files import Tree

BLANK, UNKNOWN, BOUNDARY = "<blank>", "<unk>", "<sos/eos>"
MAX_UNKNOWN = 0.05


class Tokens:
    def __init__(self, config: Tree) -> None:
        self._cleaner = TextCleaner(config.get("cleaner"))
        self._tokenizer = build_tokenizer(
            config["token_type"],
            bpemodel=config.get("bpemodel"),
            non_linguistic_symbols=config.get("non_linguistic_symbols"),
            g2p_type=config.get("g2p"),
        )
        self._converter = TokenIDConverter(config.get("token_list") or [UNKNOWN])

    def split(self, text: str) -> list[str]:
        return list(self._tokenizer.text2tokens(self._cleaner(text)))

    def encode(self, text: str) -> list[int]:
        return list(self._converter.tokens2ids(self.split(text)))

    def decode(self, ids: Sequence[int]) -> str:
        tokens = self._converter.ids2tokens([token for token in ids if token != 0])
        return " ".join(self._tokenizer.tokens2text(tokens).split())

    def check_coverage(
        self, texts: Iterable[str], folder: Path, share: float = MAX_UNKNOWN
    ) -> None:
        known = set(self._converter.token_list) - {UNKNOWN}
        pieces = [piece for text in texts for piece in self.split(text)]
        unknown = [piece for piece in pieces if piece not in known]
        if len(unknown) > share * len(pieces):
            raise UserError(
                f"{folder / 'text'}: {len(unknown) / len(pieces):.0%} of its tokens "
                f"({examples(sorted(set(unknown)), 8)}) are unknown to the model; "
                "match the letter case and alphabet of its token list"
            )

    def list_for(self, texts: Iterable[str]) -> list[str]:
        """A token list in `asr.sh`'s order: the most frequent first."""
        counts = Counter(token for text in texts for token in self.split(text))
        found = [token for token, _ in counts.most_common()]
        return [
            BLANK,
            UNKNOWN,
            *(t for t in found if t not in (BLANK, UNKNOWN, BOUNDARY)),
            BOUNDARY,
        ]
