"""The model at work: pictures in; detections, violations and alarms out."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TYPE_CHECKING

from powerdata import photos
from powerdata.errors import Unreadable
from powerdata.geometry.raster import rings_of
from powerdata.monitor.alarms import Alarms, Origin
from powerdata.monitor.events import EventTracker
from powerdata.monitor.refusal import Refusal, require_pixels
from powerdata.monitor.rules import Rules
from powerdata.monitor.schema import Alarm, Detected, ImageAnswer, Settings
from powerdata.monitor.sighting import Sighting, small_copy
from powerdata.shots import Pixels
from powerdata.training.task import Detection

if TYPE_CHECKING:
    from powerdata.training.predictor import Predictor

_UNLISTED_DEVICES_SHOWN = 12
_SUFFIXES = {"JPEG": ".jpg", "TIFF": ".tif"}


class Watcher:
    def __init__(self, predictor: "Predictor", settings: Settings, alarms: Alarms) -> None:
        self.settings, self.rules = settings, Rules(settings, predictor.classes)
        self.frames, self.model_seconds = 0, 0.0
        self._predictor, self._alarms = predictor, alarms
        # Each thread that ran the model would keep its own pool of workers and its own freed memory.
        self._model = ThreadPoolExecutor(1, "model")
        # Two photos are decoded, drawn and saved while the model has a third. The rest wait compressed.
        self._images = ThreadPoolExecutor(3, "image")
        self._latest: dict[str, Sighting] = {}
        self._latest_lock = threading.Lock()

    def close(self) -> None:
        self._images.shutdown()
        self._model.shutdown()

    def latest(self) -> dict[str, Sighting]:
        with self._latest_lock:
            return dict(self._latest)

    def check_image(self, device_id: str, data: bytes) -> ImageAnswer:
        """Look at one photo. It has no frames before or after it, so its violations raise their alarms at once."""
        return self._images.submit(self._check_image, device_id, data).result()

    def _check_image(self, device_id: str, data: bytes) -> ImageAnswer:
        try:
            photo = photos.probe(data)
            require_pixels(photo.width, photo.height, self.settings.limits)
            pixels = photos.decode(data, photo)
        except Unreadable as error:
            status = 413 if error.code == "too-many-pixels" else 400
            raise Refusal(status, f"The image cannot be read: {error}") from None
        sighting, _ = self._look(device_id, lambda: pixels)
        broken = list(dict.fromkeys(violation.type for violation in sighting.violations))
        suffix = _SUFFIXES.get(photo.format, f".{photo.format.lower()}")
        alarms = self._alarms.sound(sighting, broken, Origin("image"), data, suffix) if broken else []
        detections, rules = list(map(_described, sighting.detections)), self.rules.active(device_id)
        return ImageAnswer(device_id, detections, sighting.violations, rules, [alarm.id for alarm in alarms])

    def check_frame(
        self, device_id: str, frame: Callable[[], Pixels], events: EventTracker, origin: Origin
    ) -> list[Alarm]:
        """Look at the next frame of a video or a stream, and raise the alarms of the events that it confirms."""
        sighting, pixels = self._look(device_id, frame)
        due = events.advance(sighting.violations)
        if not due:
            return []
        alarms = self._alarms.sound(sighting, due, origin, photos.encode(pixels), ".jpg")
        events.raised()
        return alarms

    def _look(self, device_id: str, frame: Callable[[], Pixels]) -> tuple[Sighting, Pixels]:
        """Call `frame` only when the model is free, so that a stream gives its newest."""
        pixels, found = self._model.submit(self._detect, frame).result()
        size = pixels.shape[1], pixels.shape[0]
        detections = [each for each in found if each.score >= self.settings.threshold and each.geometry.area]
        violations = self.rules.violations(device_id, detections, size)
        sighting = Sighting(device_id, datetime.now().astimezone(), size, small_copy(pixels), detections, violations)
        self._keep(sighting)
        return sighting, pixels

    def _detect(self, frame: Callable[[], Pixels]) -> tuple[Pixels, list[Detection]]:
        pixels = frame()
        start = time.perf_counter()
        found = self._predictor.detect(pixels)
        self.frames, self.model_seconds = self.frames + 1, self.model_seconds + time.perf_counter() - start
        return pixels, found

    def _keep(self, sighting: Sighting) -> None:
        with self._latest_lock:
            self._latest.pop(sighting.device_id, None)
            self._latest[sighting.device_id] = sighting
            unlisted = [name for name in self._latest if name not in self.settings.devices]
            for name in unlisted[:-_UNLISTED_DEVICES_SHOWN]:
                del self._latest[name]


def _described(detection: Detection) -> Detected:
    left, top, right, bottom = detection.geometry.bounds
    box = round(left, 1), round(top, 1), round(right - left, 1), round(bottom - top, 1)
    return Detected(detection.label, round(detection.score, 4), box, rings_of(detection.geometry, 1))
