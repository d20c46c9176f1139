"""Live streams. One thread reads every frame and keeps the newest, so that a slow model never falls behind."""

import threading
import time
from pathlib import Path

import cv2

from powerdata.errors import PowerdataError
from powerdata.formats.video import frame_times, opened_video
from powerdata.monitor.alarms import Origin
from powerdata.monitor.events import EventTracker
from powerdata.monitor.refusal import require_pixels
from powerdata.monitor.schema import StreamState
from powerdata.monitor.settings import is_file_stream
from powerdata.monitor.videos import rgb_of
from powerdata.monitor.watcher import Watcher
from powerdata.progress import notify
from powerdata.shots import Pixels

_FIRST_WAIT, _LONGEST_WAIT = 0.25, 5.0
_TIMEOUTS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 10_000]


class Stream:
    """Messages never quote a stream's URL, which often holds the camera's password."""

    def __init__(self, device_id: str, source: str | int, watcher: Watcher) -> None:
        self.state: StreamState = "connecting"
        self.error: str | None = None
        self._device_id, self._source, self._watcher = device_id, source, watcher
        self._newest: cv2.typing.MatLike
        self._fresh, self._closing = threading.Condition(), threading.Event()
        self._unseen = False
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._read, self._watch)]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._closing.set()
        with self._fresh:
            self._fresh.notify()

    def close(self) -> None:
        self.stop()
        for thread in self._threads:
            thread.join()

    def _read(self) -> None:
        wait = _FIRST_WAIT
        while not self._closing.is_set():
            try:
                if is_file_stream(self._source):
                    self._play(Path(str(self._source)))
                else:
                    self._receive()
            except (PowerdataError, OSError, cv2.error) as error:
                wait = _FIRST_WAIT if self.state == "live" else min(_LONGEST_WAIT, 2 * wait)
                self.state = "connecting"
                self._report(str(error))
                self._closing.wait(wait)

    def _receive(self) -> None:
        if isinstance(self._source, int):
            capture = cv2.VideoCapture(self._source)
        else:
            capture = cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, _TIMEOUTS)
        try:
            while not self._closing.is_set():
                if not capture.grab():
                    raise PowerdataError("The stream gives no picture. The monitor keeps trying to connect.")
                self._offer(capture)
        finally:
            capture.release()

    def _play(self, path: Path) -> None:
        """Play a file at its own pace, once: another round would raise its alarms again. A new file is played anew."""
        played = path.stat().st_mtime_ns
        with opened_video(path) as capture:
            start = time.monotonic()
            for seconds in frame_times(capture, capture.get(cv2.CAP_PROP_FPS) or 25.0):
                if self._closing.wait(start + seconds - time.monotonic()):
                    return
                self._offer(capture)
        self.state = "ended"
        while not self._closing.wait(_FIRST_WAIT) and path.stat().st_mtime_ns == played:
            pass

    def _offer(self, capture: cv2.VideoCapture) -> None:
        decoded, frame = capture.retrieve()
        if not decoded:
            return
        require_pixels(frame.shape[1], frame.shape[0], self._watcher.settings.limits)
        if self.state != "live":
            self.state, self.error = "live", None
            notify(f"{self._device_id!r}: the stream is live.")
        with self._fresh:
            self._newest, self._unseen = frame, True
            self._fresh.notify()

    def _watch(self) -> None:
        # It outlives a drop, so that one event is not raised again after each reconnection.
        events = EventTracker(self._watcher.settings.events)
        while True:
            with self._fresh:
                self._fresh.wait_for(lambda: self._unseen or self._closing.is_set())
            if self._closing.is_set():
                return
            due = time.monotonic() + 1 / self._watcher.settings.events.frames_per_second
            try:
                self._watcher.check_frame(self._device_id, self._take, events, Origin("stream"))
                if self.state == "live":
                    self.error = None
            except Exception as error:
                # Whatever one frame does to the model or the disk, the next must still be watched.
                self._report(str(error))
            self._closing.wait(due - time.monotonic())

    def _take(self) -> Pixels:
        with self._fresh:
            frame, self._unseen = self._newest, False
        return rgb_of(frame)

    def _report(self, error: str) -> None:
        if error != self.error:
            self.error = error
            notify(f"{self._device_id!r}: {error}")
