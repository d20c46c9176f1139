"""The process that serves the FiftyOne App. It reports to `review` on standard output, one `Message` a line."""

import _thread
import asyncio
import logging
import os
import re
import secrets
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import msgspec

from powerdata.errors import PowerdataError
from powerdata.pipeline.dataset import Dataset, open_dataset
from powerdata.progress import log, notify
from powerdata.viewers import mongo
from powerdata.viewers.processes import LOOPBACK, when_released
from powerdata.viewers.review import Message
from powerdata.viewers.review_media import Media
from powerdata.viewers.review_tags import TagKeeper

DEFAULT_PORT = 5151

_SYNC_SECONDS = 1.0
_NO_EDITS = "Labels cannot be edited in the App. Tag the shot `relabel`, then run `powerdata annotate`."

Asgi = Callable[[Any, Any, Any], Awaitable[None]]


class Channel(logging.Handler):
    """Takes standard output for our messages; whatever FiftyOne prints there goes to the log instead."""

    def __init__(self) -> None:
        super().__init__()
        self.pipe = os.dup(1)
        os.dup2(2, 1)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Message("notice", record.getMessage()))

    def send(self, message: Message) -> None:
        # Nobody listens once `review` has been killed, and the tags must be saved all the same.
        with suppress(OSError):
            os.write(self.pipe, msgspec.json.encode(message) + b"\n")


def _bind(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((LOOPBACK, 0))
        cause = os.strerror(error.errno or 0)
        raise PowerdataError(f"Port {port} cannot be used: {cause}.\nName another with --port.") from None


@contextmanager
def _samples(dataset: Dataset) -> Iterator[Any]:
    """Yield an empty FiftyOne dataset that lasts for this review."""
    from pymongo.errors import PyMongoError

    shared = mongo.find_mongod() is None
    with mongo.database() as uri:
        os.environ.pop("FIFTYONE_PRIVATE_DATABASE_PORT", None)
        os.environ.update({mongo.URI_VARIABLE: uri, "FIFTYONE_DO_NOT_TRACK": "true", "FIFTYONE_SERVER": "1"})
        name = "-".join(re.findall("[a-z0-9]+", dataset.root.name.lower()))[:60] or "dataset"
        try:
            import fiftyone as fo

            samples = fo.Dataset(f"{name}-review-{secrets.token_hex(4)}" if shared else name)
        except (ConnectionError, PyMongoError, RuntimeError, ValueError) as error:
            cure = f"Check {mongo.URI_VARIABLE} and its server, or unset it." if shared else "Install a newer MongoDB."
            raise PowerdataError(f"FiftyOne cannot use its MongoDB: {error}\n{cure}") from None
        try:
            yield samples
        finally:
            if shared:
                samples.delete()


def _wrapped(app: Asgi, home: str, media: Media, keeper: TagKeeper) -> Asgi:
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import PlainTextResponse, RedirectResponse

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        async def send_when_saved(event: Any) -> None:
            # The App hears that a tag was taken only once it is on disk.
            if event["type"] == "http.response.start":
                await asyncio.to_thread(keeper.sync)
            await send(event)

        path = scope.get("path", "")
        if path == "/media":
            await asyncio.to_thread(media.make, parse_qs(scope["query_string"].decode()).get("filepath", [""])[0])
        answer: Asgi = RedirectResponse(home) if path == "/" else app
        if scope.get("method") == "PATCH" and path.startswith("/dataset/"):
            # An edit that seemed to be taken would be lost with the database.
            notify(_NO_EDITS)
            answer = PlainTextResponse(_NO_EDITS, 403)
        await answer(scope, receive, send_when_saved if path == "/tag" else send)

    # The App serves any file by its path, so a web page must not reach it by pointing its own name at 127.0.0.1.
    guarded: Asgi = TrustedHostMiddleware(serve, allowed_hosts=[LOOPBACK, "localhost"])
    return guarded


def _start_app(listener: socket.socket, name: str, media: Media, keeper: TagKeeper) -> tuple[str, threading.Thread]:
    from fiftyone.server.app import app
    from fiftyone.server.events import set_port
    from hypercorn.asyncio import serve
    from hypercorn.config import Config

    port, home = listener.getsockname()[1], f"/datasets/{name}"
    set_port(port)
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    served: Any = _wrapped(app, home, media, keeper)
    serving = serve(served, config, shutdown_trigger=asyncio.Event().wait, mode="asgi")
    thread = threading.Thread(target=asyncio.run, args=(serving,), daemon=True)
    thread.start()
    return f"http://{LOOPBACK}:{port}{home}", thread


def _keep_tags(keeper: TagKeeper, released: threading.Event, app: threading.Thread) -> None:
    """Pick up the tags that do not come through the App's tagger, and verdicts written by others."""
    failing = False
    while not released.wait(_SYNC_SECONDS) and app.is_alive():
        try:
            keeper.sync()
            failing = False
        except (PowerdataError, OSError) as error:
            if not failing:
                notify(f"Tags cannot be saved: {error}\nThey will be as soon as this is mended; keep the review open.")
            failing = True
    keeper.sync()
    if not released.is_set():
        raise RuntimeError("the web server has stopped")


def _serve(root: Path, scratch: Path, tiles: bool, port: int | None, channel: Channel) -> None:
    ready, released = threading.Event(), threading.Event()
    # A shell's background job inherits an ignored SIGINT, which would leave `interrupt_main` without effect.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    when_released(lambda: released.set() if ready.is_set() else _thread.interrupt_main())
    listener, dataset = _bind(port), open_dataset(root)
    with _samples(dataset) as samples:
        from bson import ObjectId

        from powerdata.viewers.review_samples import fill

        media = Media(dataset, scratch)
        shot_of = {ObjectId(sample): shot for sample, shot in fill(samples, dataset, media, tiles).items()}
        keeper = TagKeeper(dataset, samples._sample_collection, shot_of)
        keeper.sync()
        url, app = _start_app(listener, samples.name, media, keeper)
        ready.set()
        channel.send(Message("url", url))
        _keep_tags(keeper, released, app)


def main(root: str, scratch: str, kind: str, port: str) -> None:
    channel = Channel()
    log.addHandler(channel)
    log.setLevel(logging.INFO)
    code = 0
    try:
        with suppress(KeyboardInterrupt):
            _serve(Path(root), Path(scratch), kind == "tiles", int(port) if port else None, channel)
    except (PowerdataError, OSError) as error:
        channel.send(Message("error", str(error)))
    except Exception:
        sys.excepthook(*sys.exc_info())
        code = 1
    shutil.rmtree(scratch, ignore_errors=True)
    # FiftyOne's exit handler would wait for the database that has just gone, or clear out other people's datasets.
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
