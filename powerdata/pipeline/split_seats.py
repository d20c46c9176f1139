"""Who sits where: photos that were dealt before keep their seats, and new ones join them or form new groups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from powerdata.curate.groups import Key, natural
from powerdata.curate.groups_ties import LARGE, Group, Ties, refine
from powerdata.pipeline.split_types import Seat, Split


class Seating:
    """The seats of the shots in `ties`, by id, and those kept for photos that have gone."""

    def __init__(self, ties: Ties, stored: Sequence[Seat], given: Mapping[str, Split] | None) -> None:
        self.ties, self.given = ties, given
        self.held: dict[str, list[Seat]] = {}
        """For each shot that is held out, the seats on different sides that it is tied to."""
        self.seats = self._recalled(stored)
        photos = {seat.photo for seat in self.seats.values()}
        self.absent = [replace(seat, present=False) for seat in stored if seat.photo not in photos]

    def everyone(self) -> list[Seat]:
        return [*self.seats.values(), *self.absent]

    def _recalled(self, stored: Sequence[Seat]) -> dict[str, Seat]:
        photos = {shot.photo.digest for shot in self.ties.shots.values()}
        ordered = sorted(stored, key=lambda seat: seat.present)
        exact = {(seat.shot, seat.photo): seat for seat in ordered}
        by_photo = {seat.photo: seat for seat in ordered}
        # A name counts only when its photo is nowhere else: the file was saved again, not renamed.
        by_name = {seat.shot: seat for seat in ordered if seat.photo not in photos}
        seats: dict[str, Seat] = {}
        returning = []
        resaved: dict[str, Seat] = {}
        for name, shot in self.ties.shots.items():
            if shot.photo.digest not in by_photo and name in by_name:
                resaved.setdefault(shot.photo.digest, by_name[name])
        for name, shot in self.ties.shots.items():
            photo = shot.photo.digest
            seat = exact.get((name, photo)) or by_photo.get(photo) or resaved.get(photo)
            if seat and (self.given is None or self.given[name] == seat.split):
                seats[name] = Seat(name, photo, seat.group, seat.split, seat.fold, seat.cut, self.ties.keys[name])
                if not (seat.present and seat.photo == photo) and not seat.cut and self.given is None:
                    returning.append(name)
        # While a photo was away, another view of its ground may have been dealt to a different side.
        steady = seats.keys() - set(returning)
        for scene in self.ties.scenes(returning):
            met = [seats[other] for name in scene for other in self.ties.views.get(name, ()) if other in steady]
            for name in scene:
                if any(seat.side != seats[name].side for seat in met):
                    self.held[name] = [seats.pop(name), *met]
        return seats

    def admit(self, shares: Sequence[float] | None, waiting: Collection[str]) -> dict[str, list[Seat]]:
        """Seat the `waiting` shots, and return those that would join two sides.

        New groups get no side yet. With `shares`, they are cut as far as those need.
        """
        anchors = self._anchors(waiting)
        held = {name: found for name, found in anchors.items() if self._torn(found)}
        groups = self._grouped([name for name in waiting if name not in held], anchors, shares)
        taken = {seat.group for seat in self.everyone()}
        merged: dict[str, str] = {}
        for group in groups:
            found = [seat for name in group.shots for seat in anchors[name]]
            if self._torn(found):
                held.update(dict.fromkeys(group.shots, found))
                continue
            home = min(found, key=lambda seat: seat.group, default=None)
            if home is None:
                home = Seat("", "", self._label(group, taken), cut=group.cut)
            elif not home.cut and self.given is None:
                _merge(merged, {seat.group for seat in found if not seat.cut})
            for name in group.shots:
                near = anchors[name][0] if home.cut and anchors[name] else home
                split = near.split if self.given is None else self.given[name]
                fold = 0 if split == "test" else near.fold
                photo = self.ties.shots[name].photo.digest
                self.seats[name] = Seat(name, photo, near.group, split, fold, near.cut, self.ties.keys[name])
        for seat in self.everyone() if merged else ():
            seat.group = merged.get(seat.group, seat.group)
        return held

    def _torn(self, seats: Sequence[Seat]) -> bool:
        return self.given is None and len({seat.side for seat in seats}) > 1

    def _anchors(self, waiting: Collection[str]) -> dict[str, list[Seat]]:
        """Return the seats that each waiting shot is tied to directly, one for each group."""
        holders: dict[Key, dict[str, Seat]] = defaultdict(dict)
        for seat in self.everyone():
            for key in () if seat.cut else seat.keys:
                holders[key].setdefault(seat.group, seat)
        return {
            name: [
                *(self.seats[other] for other in self.ties.views.get(name, ()) if other in self.seats),
                *(seat for key in self.ties.keys[name] for seat in holders.get(key, {}).values()),
            ]
            for name in waiting
        }

    def _grouped(self, names: list[str], anchors: dict[str, list[Seat]], shares: Sequence[float] | None) -> list[Group]:
        groups = self.ties.groups(names)
        if shares is None:
            return groups
        cut = {key for seat in self.seats.values() if seat.cut for key in seat.keys}
        joining, free = [], []
        for group in groups:
            found = [seat for name in group.shots for seat in anchors[name]]
            if not all(seat.cut for seat in found):
                joining.append(group)
            elif found or any(key in cut for name in group.shots for key in self.ties.keys[name]):
                joining += self._continued(group)
            else:
                free.append(group)
        if cut:
            self._fill_gaps(anchors)
        sizes = [*Counter(seat.group for seat in self.seats.values()).values(), *(len(g.shots) for g in joining)]
        return joining + refine(self.ties, free, sizes, shares)

    def _continued(self, group: Group) -> list[Group]:
        """Cut more of a run that was cut before."""
        large = max(1, LARGE * len(self.ties.shots))
        return [
            piece
            for stretch in self.ties.stretches(group)
            for piece in (
                self.ties.pieces(stretch) if len(stretch.shots) > large and self.ties.travels(stretch) else [stretch]
            )
        ]

    def _fill_gaps(self, anchors: dict[str, list[Seat]]) -> None:
        """Tie a shot that was taken in the middle of a stretch to that stretch."""
        last: Seat | None = None
        gap: list[str] = []
        for name in self.ties.rank:
            seat = self.seats.get(name)
            if seat is None:
                gap.append(name)
                continue
            if last and last.cut and last.group == seat.group:
                for inner in gap:
                    if anchors.get(inner) == [] and set(last.keys) & set(self.ties.keys[inner]):
                        anchors[inner] = [last]
            last, gap = seat, []

    def _label(self, group: Group, taken: set[str]) -> str:
        values = {value for name in group.shots for _, value in self.ties.keys[name][:1]}
        if len(group.shots) == 1 and (group.cut or not values):
            label = group.shots[0]
        elif group.cut:
            label = f"{group.shots[0]}..{group.shots[-1].rpartition('/')[2]}"
        else:
            names = sorted(values or group.shots, key=natural) if len(values) != 1 else list(values)
            label = " + ".join(names) if len(names) < 3 else f"{names[0]} + {len(names) - 1} more"
        label = next(name for n in count(1) if (name := label if n == 1 else f"{label} ({n})") not in taken)
        taken.add(label)
        return label


def _merge(merged: dict[str, str], groups: set[str]) -> None:
    """Note that `groups`, and all that were merged with them before, go by one name."""
    if len(groups) > 1:
        names = {merged.get(group, group) for group in groups}
        merged.update(dict.fromkeys([*groups, *(old for old, new in merged.items() if new in names)], min(names)))
