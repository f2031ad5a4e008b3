"""numba's decorator for kernels that must load without torch."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Inlined and free of checks for division by zero, so that loops around it vectorise."""
    options = {"cache": True, "error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
    return cast(F, numba.njit(**options)(function))
