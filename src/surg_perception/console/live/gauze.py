"""The staff's tally of gauze, and the camera's sightings beside it. All pages share them."""

from dataclasses import asdict, dataclass

from surg_perception.console.live.readings import Json
from surg_perception.errors import UserError
from surg_perception.messages.images import Message, seconds


@dataclass(frozen=True)
class Tally:
    pieces_in: int = 0
    pieces_out: int = 0


class GauzeBoard:
    def __init__(self) -> None:
        self.tally = Tally()
        self.dismissed: set[str] = set()
        self._sightings: dict[str, Message] = {}
        self._forgotten = 0

    def put_history(self, message: Message) -> None:
        # Track ids start again with perception, so the time is part of a sighting's key.
        self._sightings = {
            f"{s.track_id}-{s.first_seen.sec}-{s.first_seen.nanosec}": s for s in message.sightings
        }
        self._forgotten = message.forgotten

    def count(self, pieces_in: int, pieces_out: int) -> None:
        """Adds to the tally, so that two pages that count at once both count."""
        tally = Tally(self.tally.pieces_in + pieces_in, self.tally.pieces_out + pieces_out)
        if min(tally.pieces_in, tally.pieces_out) < 0:
            raise UserError("a count cannot go below zero")
        self.tally = tally

    def reset(self) -> None:
        self.tally, self.dismissed, self._sightings, self._forgotten = Tally(), set(), {}, 0

    def thumbnail(self, key: str) -> bytes | None:
        sighting = self._sightings.get(key)
        return None if sighting is None else bytes(sighting.thumbnail_jpeg)

    def to_json(self) -> Json:
        sightings = self._sightings
        shown = [
            {
                "key": key,
                "in_view": sighting.in_view,
                "touched": sighting.touched,
                "last_seen": seconds(sighting.last_seen),
            }
            for key, sighting in sorted(sightings.items(), key=lambda s: seconds(s[1].first_seen))
            if key not in self.dismissed
        ]
        return asdict(self.tally) | {
            "sightings": shown[::-1],
            "dismissed": len(sightings) - len(shown),
            "forgotten": self._forgotten,
        }
