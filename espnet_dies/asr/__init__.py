"""All that touches ESPnet and torch. Only workers and decoding commands import it."""

import contextlib
import io

with contextlib.redirect_stderr(io.StringIO()):  # It complains that Flash Attention is missing.
    import espnet2.legacy.nets.pytorch_backend.transformer.attention  # noqa: F401
