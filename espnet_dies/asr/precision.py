"""The number format that training runs in."""

from dataclasses import dataclass

import torch

from espnet_dies.asr.fast.simd import FAST_BFLOAT16


@dataclass(frozen=True)
class Precision:
    device_type: str
    dtype: torch.dtype

    @classmethod
    def choose(cls, wanted: str, device: str) -> "Precision":
        kind = torch.device(device).type
        if wanted != "auto":
            return cls(kind, getattr(torch, wanted))
        if kind == "cuda":  # cuDNN's recurrent layers autocast to float16 in any case.
            return cls(kind, torch.float16)
        return cls(kind, torch.bfloat16 if FAST_BFLOAT16 else torch.float32)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device_type, self.dtype if mixed else None, enabled=mixed)

    def scaler(self) -> torch.GradScaler:
        needed = self.device_type == "cuda" and self.dtype != torch.float32
        return torch.GradScaler(self.device_type, enabled=needed)
