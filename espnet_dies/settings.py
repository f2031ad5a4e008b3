"""How one model is trained and decoded, beyond what an ESPnet training config can say."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Metric = Literal["cer", "wer"]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True
    )


class Teaching(Settings):
    """Eq. 11."""

    mu: Share = 0.3
    lam: Share = 0.5
    temperature: float = Field(default=20, gt=0)
    soften: Literal["both", "teacher"] = "both"
    ctc: Share = 0
    input: Literal["clean", "augmented"] = "clean"


class Augment(Settings):
    stretch: float = Field(default=0, ge=0, le=0.5)
    warp: float = Field(default=0, ge=0, le=0.5)
    time_mask: Share = 0
    band_mask: Share = 0
    splice: Share = 0


class Training(Settings):
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    lecun_init: bool = False
    muon: bool = False
    inherited_rate: float = Field(default=1, gt=0)
    refit: bool = False
    eps_decay: float = Field(default=1, gt=0, le=1)
    shuffle: float = Field(default=0, ge=0)


class Learning(Settings):
    teaching: Teaching = Teaching()
    augment: Augment = Augment()
    training: Training = Training()


class Decoding(Settings):
    """An ESPnet decoding config: keyword arguments of `Speech2Text`, with its defaults."""

    beam_size: int = Field(default=20, ge=1, le=1000)
    ctc_weight: Share = 0.5
    penalty: float = 0
    maxlenratio: float = 0
    minlenratio: float = 0
    normalize_length: bool = False
    lm_weight: float = 0
