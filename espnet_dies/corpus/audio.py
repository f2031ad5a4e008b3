"""Audio in any format that libsndfile reads, as mono float32 at the model's rate."""

import io
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from espnet_dies.corpus import archives
from espnet_dies.errors import UserError

type Samples = NDArray[np.float32]

MAX_UTTERANCE_SECONDS = 300
BLOCK = 1 << 16
# A writer that cannot seek, as in a pipe, leaves a length of about 2**31 or more in the header.
UNKNOWN_LENGTH = 0x7F000000
# Kaldi lets a segment end this many seconds past its recording.
OVERSHOOT = 0.5


@dataclass(frozen=True)
class Source:
    """A file, an archive's entry or a command that prints a file, and the part that is wanted."""

    place: str
    is_command: bool = False
    start: float = 0
    end: float | None = None
    output: bytes | None = field(default=None, repr=False)  # The command's, if it has been run.


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every block, which garbles an MP3's next frames."""
        return False


def _run(command: str) -> bytes:
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"'{command}' failed with status {done.returncode} ({said}); mend the pipe")
    return done.stdout


def sharing_pipes(sources: Iterable[Source]) -> Iterator[Source]:
    """Runs a command once for all the consecutive segments of its recording."""
    last = Source("")
    for source in sources:
        if source.is_command:
            output = last.output if last.place == source.place else _run(source.place)
            source = last = replace(source, output=output)
        yield source


def _fetch(source: Source) -> IO[bytes]:
    if source.is_command:
        return io.BytesIO(_run(source.place) if source.output is None else source.output)
    if not archives.is_entry(source.place):
        return Path(source.place).open("rb")
    if not isinstance(entry := archives.read_entry(source.place), tuple):
        raise UserError(f"{source.place}: is not audio; list features in feats.scp")
    (rate, samples), stream = entry, io.BytesIO()
    subtype = "FLOAT" if samples.dtype.kind == "f" else "PCM_32"
    soundfile.write(stream, samples, rate, subtype, format="WAV")
    stream.seek(0)
    return stream


def _is_cut_short(sound: soundfile.SoundFile, head: bytes) -> bool:
    """libsndfile reads what is left of such a file and only mentions the loss in its log."""
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", head)):
        return bool(int(count[1]) > sound.frames)
    if claim := re.search(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)", sound.extra_info):
        return int(claim[2]) < int(claim[1]) < UNKNOWN_LENGTH
    return "lacks an end-of-stream" in sound.extra_info or "Junk after" in sound.extra_info


@contextmanager
def _open(source: Source) -> Iterator[soundfile.SoundFile]:
    try:
        with _fetch(source) as stream:
            head = stream.read(1024)
            stream.seek(0)
            if b"shorten" in head and head.startswith(b"NIST"):
                raise UserError(f"{source.place}: compressed SPHERE; convert it with sph2pipe")
            with _Stream(stream) as sound:
                if _is_cut_short(sound, head):
                    raise _cut_short(source)
                yield sound
    except OSError as error:
        raise UserError(f"{source.place}: {error.strerror or error}; check the path") from None
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"{source.place}: empty, damaged or not audio ({error.error_string.rstrip('.')}); "
            "give whole WAV, FLAC, SPHERE, MP3 or Ogg"
        ) from None


def _cut_short(source: Source) -> UserError:
    return UserError(f"{source.place}: the audio is cut short; copy the file again")


def native_rate(source: Source) -> int:
    with _open(source) as sound:
        return int(sound.samplerate)


def stream_audio(source: Source, rate: int) -> Iterator[Samples]:
    """Blocks of a recording of any length, with its channels averaged."""
    with _open(source) as sound:
        first, last = round(source.start * sound.samplerate), sound.frames
        if source.end is not None:
            if source.end > (seconds := last / sound.samplerate) + OVERSHOOT:
                raise UserError(f"{source.place}: ends at {seconds:.2f} s, before the segment does")
            last = min(last, round(source.end * sound.samplerate))
        if last <= first:
            raise UserError(f"{source.place}: holds no samples; replace it or leave it out")
        if first:
            sound.seek(first)
        resampler = soxr.ResampleStream(sound.samplerate, rate, 1)
        left = last - first
        while left:
            block = sound.read(min(BLOCK, left), dtype="float32", always_2d=True).mean(axis=1)
            if not len(block):
                # An MP3 without an index has only an estimated length.
                if sound.format == "MP3" and left < 0.02 * last + 4096:
                    return
                raise _cut_short(source)
            if not np.isfinite(block).all():
                raise UserError(f"{source.place}: holds NaN or infinite samples; replace it")
            left -= len(block)
            yield block if sound.samplerate == rate else resampler.resample_chunk(block, not left)


def read_audio(source: Source, rate: int) -> Samples:
    blocks, count = [], 0
    for block in stream_audio(source, rate):
        blocks.append(block)
        if (count := count + len(block)) > MAX_UTTERANCE_SECONDS * rate:
            raise UserError(
                f"{source.place}: an utterance may last {MAX_UTTERANCE_SECONDS} s; "
                "divide it with a 'segments' file"
            )
    return np.concatenate(blocks)


def split_at_pauses(blocks: Iterator[Samples], rate: int, seconds: float) -> Iterator[Samples]:
    """A recording whole if it lasts up to twice `seconds`, or else in pieces of up to `seconds`."""
    longest, window = int(seconds * rate), rate // 5
    pending, allowed = np.empty(0, np.float32), 2 * longest
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) > allowed:
            start = longest // 4
            energy = np.square(pending[start:longest], dtype=np.float64).cumsum()
            cut = start + int(np.argmin(energy[window:] - energy[:-window])) + window // 2
            yield pending[:cut]
            pending, allowed = pending[cut:], longest
    yield pending
