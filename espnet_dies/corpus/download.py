"""Fetching a corpus archive from the first mirror that delivers all of it."""

import logging
import shutil
import tarfile
import tempfile
import urllib.request
import zlib
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path

from espnet_dies.errors import UserError

TIMEOUT = 30

log = logging.getLogger(__name__)


def download(urls: Sequence[str], target: Path, check: Callable[[Path], object]) -> None:
    """Unpack the archive's folder named like `target`. It appears only once `check` accepts it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for url in urls:
        log.info("Downloading %s", url)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial") as scratch:
            archive = Path(scratch, "archive")
            try:
                with urllib.request.urlopen(url, timeout=TIMEOUT) as got, archive.open("wb") as out:
                    shutil.copyfileobj(got, out)
                with tarfile.open(archive) as members:
                    members.extractall(scratch, filter="data")
                check(Path(scratch, target.name))
            except (OSError, EOFError, HTTPException, tarfile.TarError, zlib.error) as error:
                failures.append(f"{url}: {str(error).splitlines()[0]}")
            except UserError as error:
                failures.append(f"{url}: {error.problems[0]}")
            else:
                Path(scratch, target.name).rename(target)
                return
    raise UserError(*failures)
