"""One writer to a folder at a time, and never in a folder that holds someone else's files."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from espnet_dies.errors import UserError

PATIENCE_SECONDS = 0.2  # `is_claimed` takes the lock for an instant.


@contextmanager
def claimed(lock: Path, contents: str, is_ours: bool = False) -> Iterator[None]:
    """Hold the folder of `lock`. That file stays, to show later that the folder is ours."""
    folder = lock.parent
    if not (is_ours or lock.exists()) and folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder}: holds other files than {contents}; choose an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as stream:
        for patience in (PATIENCE_SECONDS, None):
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if patience is None:
                    raise UserError(
                        f"{folder}: another command is running there; wait for it, "
                        "or choose another folder or --tag"
                    ) from None
                time.sleep(patience)
        yield


def is_claimed(lock: Path) -> bool:
    try:
        with lock.open() as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
