"""From violations in single frames to events that last."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from powerdata.monitor.schema import Events, Rule, Violation


@dataclass
class _Event:
    seen: int = 0
    missed: int = 0
    raised: bool = False


class EventTracker:
    """The open events of one video or stream.

    It counts violators and does not follow them, because at a few frames a second a walking worker would be lost.
    So the first, second and third worker without a helmet are an event each, whoever they are.
    """

    def __init__(self, settings: Events) -> None:
        self._settings = settings
        self._open: dict[tuple[Rule, int], _Event] = {}

    def advance(self, violations: Sequence[Violation]) -> list[Rule]:
        """Take in the next frame, and return the rules whose alarm is due. They stay due until `raised`."""
        counts = Counter(violation.type for violation in violations)
        # A site lacks one barrier, however many work on it.
        present = [(rule, n) for rule, count in counts.items() for n in range(1 if rule == "no_barrier" else count)]
        for key in present:
            event = self._open.setdefault(key, _Event())
            event.seen, event.missed = event.seen + 1, 0
        for key in self._open.keys() - present:
            event = self._open[key]
            event.missed += 1
            # One blurred frame must not restart the count, or a flickering violation would never be raised.
            if event.missed >= (self._settings.end_frames if event.raised else 2):
                del self._open[key]
        return list(dict.fromkeys(key[0] for key in present if self._is_due(self._open[key])))

    def raised(self) -> None:
        """Note that the alarms that were due are on record."""
        for event in self._open.values():
            event.raised = event.raised or self._is_due(event)

    def _is_due(self, event: _Event) -> bool:
        return not event.raised and not event.missed and event.seen >= self._settings.start_frames
