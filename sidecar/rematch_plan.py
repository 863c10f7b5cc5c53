"""What a re-match model knows about when and how to re-match."""

from msgspec import Struct


class RematchPlan(Struct, frozen=True, kw_only=True):
    """The part of the model card that only a re-match model has."""

    trigger: float
    """A first pass whose `p_failure` is over this is re-matched."""
