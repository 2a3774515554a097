"""The options of `repair` beside those of an audit, checked once."""

from dataclasses import dataclass

from proxylens.errors import InputError, check_count, check_share

MAX_LOSS = 1 / 3


@dataclass(frozen=True, kw_only=True)
class RepairOptions:
    """`repair` says what each means."""

    refit: bool
    holdout: float
    sample: int
    max_loss: float
    keep_volume: bool

    def __post_init__(self) -> None:
        check_count("sample", self.sample)
        check_share("max_loss", self.max_loss)
        if check_share("holdout", self.holdout) == 1:
            raise InputError("holdout=1 leaves no rows to fit on.")
