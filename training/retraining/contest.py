"""The current model against the challenger, on labelled searches that neither was trained on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sidecar.card import Settings
from sidecar.surface import Bools, Floats, Ints
from training import fproc
from training.retraining.summary import Figures, Keep

# A gain counts at this many standard errors: each test passes by chance once in 160 runs.
_SURE = 2.5
_WORTHWHILE = 0.02
# A model whose Brier score can be cut by this share is past use, however well it ranks.
_ROUT = 0.25
_NO_SKILL = 0.4


class Entry(NamedTuple):
    """One model's answers."""

    risk: Floats
    alerted: Bools


class _Mean(NamedTuple):
    """A weighted mean, and each search's pull on it, from which its standard error follows."""

    value: float
    pull: Floats


@dataclass(frozen=True)
class Contest:
    """The searches on which the two are compared."""

    failed: Bools
    weights: Floats
    people: Ints
    settings: Settings

    def figures(self, entry: Entry) -> Figures:
        return Figures(
            self._area(entry).value,
            self._brier(entry).value,
            float(np.average(entry.risk, weights=self.weights)),
            *fproc.rates(entry.alerted, self.failed, self.weights),
        )

    def check_skill(self, challenger: Entry) -> None:
        """Raise `Keep` unless the challenger surely ranks well above chance."""
        area = self._area(challenger)
        error = self._error(area.pull)
        if not area.value + _SURE * error < _NO_SKILL:
            raise Keep(
                "no_skill",
                f"the challenger shows no real skill: its FPROC area is {area.value:.3f} ± "
                f"{error:.3f}, where guessing gives 0.5. Check the labels, or gather more",
            )

    def grounds(self, current: Entry, challenger: Entry) -> str:
        """In what the challenger is better. Raises `Keep` unless it is, with no loss elsewhere."""
        areas = self._area(current), self._area(challenger)
        briers = self._brier(current), self._brier(challenger)
        gains = {
            "ranking": self._beats(*areas),
            "calibration": self._beats(*briers, self._luck(current, challenger)),
            "operating point": self._restores_rate(current, challenger),
        }
        figures = (
            f"FPROC area {areas[1].value:.4f} against {areas[0].value:.4f}, "
            f"Brier score {briers[1].value:.4f} against {briers[0].value:.4f}"
        )
        routed = briers[1].value < (1 - _ROUT) * briers[0].value
        loses = briers[1].value > briers[0].value or (self._beats(*areas[::-1]) and not routed)
        if loses or not any(gains.values()):
            raise Keep("not_better", f"the challenger is not clearly better: {figures}")
        won = ", ".join(name for name, gain in gains.items() if gain)
        return f"the challenger is better in {won}: {figures}"

    def _beats(self, old: _Mean, new: _Mean, least_error: float = 0.0) -> bool:
        error = max(self._error(old.pull - new.pull), least_error)
        return old.value - new.value > max(_SURE * error, _WORTHWHILE * old.value)

    def _luck(self, current: Entry, challenger: Entry) -> float:
        """The standard error of the Brier gain if the current model is right.

        A small audit sample that happens to hold no failure shows none of this spread itself.
        """
        stakes = 2 * (current.risk - challenger.risk) * self.weights / self.weights.sum()
        return float(np.sqrt(stakes**2 @ (current.risk * (1 - current.risk))))

    def _restores_rate(self, current: Entry, challenger: Entry) -> bool:
        """Whether the false-alarm or miss rate that was set is off by half, and comes back."""
        by_misses = self.settings.miss is not None
        target, side = self.settings.miss or self.settings.false_alarm, self.failed == by_misses
        old, new = (self._mean(e.alerted != by_misses, side) for e in (current, challenger))
        shares = self.weights[side] / self.weights[side].sum()
        error = max(self._error(old.pull), np.sqrt(target * (1 - target) * (shares**2).sum()))
        gain = abs(old.value - target) - abs(new.value - target)
        return bool(gain > max(_SURE * error, target / 2))

    def _brier(self, entry: Entry) -> _Mean:
        return self._mean((entry.risk - self.failed) ** 2, np.ones(len(self.failed), bool))

    def _area(self, entry: Entry) -> _Mean:
        """DeLong's form: the mean share of the other class that a search is misplaced against."""
        levels = np.unique(entry.risk, return_inverse=True)[1]

        def below(side: Bools) -> Floats:
            mass = np.bincount(levels, self.weights * side)
            shares: Floats = (np.cumsum(mass) - mass / 2)[levels] / mass.sum()
            return shares

        failures = self._mean(1 - below(~self.failed), self.failed)
        successes = self._mean(below(self.failed), ~self.failed)
        return _Mean(failures.value, failures.pull + successes.pull)

    def _mean(self, values: Floats | Bools, rows: Bools) -> _Mean:
        shares = self.weights * rows / self.weights[rows].sum()
        value = float(shares @ values)
        return _Mean(value, shares * (values - value))

    def _error(self, pull: Floats) -> float:
        """One person's searches go together, so their pulls are added before squaring."""
        people = np.unique(self.people, return_inverse=True)[1]
        return float(np.linalg.norm(np.bincount(people, pull)))
