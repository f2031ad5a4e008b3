import numpy as np
import pytest
import soundfile

from espnet_dies.corpus.audio import Source, read_audio, split_at_pauses, stream_audio
from espnet_dies.errors import UserError

FORMATS = [
    ("WAV", "PCM_16", 16000, 1),
    ("WAV", "PCM_U8", 8000, 1),
    ("WAV", "PCM_24", 44100, 2),
    ("WAVEX", "FLOAT", 48000, 6),
    ("FLAC", "PCM_24", 96000, 2),
    ("NIST", "PCM_16", 16000, 1),
    ("NIST", "ULAW", 8000, 2),
    ("MP3", "MPEG_LAYER_III", 44100, 2),
    ("OGG", "VORBIS", 22050, 1),
    ("OGG", "OPUS", 48000, 1),
]


def tone(rate, seconds=6):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.fixture(params=FORMATS, ids=str)
def recording(request, tmp_path):
    kind, subtype, rate, channels = request.param
    path = tmp_path / "a recording"
    soundfile.write(path, np.tile(tone(rate)[:, None], channels), rate, subtype, format=kind)
    return path


def test_every_format_gives_the_same_sound(recording):
    samples = read_audio(Source(str(recording)), 16000)
    assert samples.dtype == np.float32 and len(samples) == 6 * 16000
    assert np.abs(samples - tone(16000))[2000:-2000].max() < 0.04


@pytest.mark.parametrize("share", [0, 0.6, 0.95])
def test_a_file_cut_short_is_refused(recording, share):
    whole = recording.read_bytes()
    recording.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(UserError, match="a recording"):
        read_audio(Source(str(recording)), 16000)


def test_a_streamed_wav_with_no_length_in_its_header_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(16000), 16000)
    data = bytearray(path.read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    path.write_bytes(data)
    assert len(read_audio(Source(f"cat {path}", is_command=True), 16000)) == 6 * 16000


def test_an_utterance_past_the_limit_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000, 301), 8000)
    with pytest.raises(UserError, match=r"300 s.*segments"):
        read_audio(Source(str(path)), 16000)


def test_a_long_recording_is_cut_in_its_pauses_and_nothing_is_lost(tmp_path):
    sound = np.tile(np.concatenate([tone(16000, 2.5), np.zeros(8000)]), 20).astype(np.float32)
    soundfile.write(path := tmp_path / "a.wav", sound, 16000, "FLOAT")
    pieces = list(split_at_pauses(stream_audio(Source(str(path)), 16000), 16000, 5))
    assert (np.concatenate(pieces) == sound).all()
    assert all(len(piece) <= 5 * 16000 and not piece[-800:].any() for piece in pieces)
