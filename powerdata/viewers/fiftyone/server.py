"""The process that serves the FiftyOne App. It reports to `review` on standard output, one `Message` a line."""

import _thread
import asyncio
import gc
import logging
import os
import re
import secrets
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from powerdata.errors import PowerdataError
from powerdata.files import STATE_FOLDER
from powerdata.parallel import Workers
from powerdata.progress import log
from powerdata.store.dataset import Dataset
from powerdata.store.source_dataset import SourceDataset, reading_dataset_or_sources
from powerdata.store.waiting import read_waiting
from powerdata.viewers.fiftyone import mongo
from powerdata.viewers.fiftyone.changes import SourceTracker
from powerdata.viewers.fiftyone.media import Media
from powerdata.viewers.fiftyone.review import Message
from powerdata.viewers.fiftyone.tags import NoTags, TagStore
from powerdata.viewers.processes import LOOPBACK, on_parent_exit

DEFAULT_PORT = 5151

_SYNC_SECONDS = 1.0


class MessagePipe(logging.Handler):
    """Takes standard output for our messages; whatever FiftyOne prints there goes to the log instead."""

    def __init__(self) -> None:
        super().__init__()
        self.pipe = os.dup(1)
        os.dup2(2, 1)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Message("notice", record.getMessage()))

    def send(self, message: Message) -> None:
        # Nobody listens once `review` has been killed, and the database must be cleared all the same.
        with suppress(OSError):
            os.write(self.pipe, msgspec.json.encode(message) + b"\n")


def _bind(port: int | None) -> socket.socket:
    """Return a socket on the port or, for None, on the default one if that is free and on any other if not."""
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((LOOPBACK, 0))
        cause = os.strerror(error.errno or 0)
        raise PowerdataError(f"Port {port} cannot be used: {cause}.\nName another with --port.") from None


def _import_fiftyone(uri: str) -> None:
    """FiftyOne takes its database from the environment on import, and connects only at its first use."""
    os.environ.pop("FIFTYONE_PRIVATE_DATABASE_PORT", None)
    os.environ.update({mongo.URI_VARIABLE: uri, "FIFTYONE_DO_NOT_TRACK": "true", "FIFTYONE_SERVER": "1"})
    import_module("fiftyone")


@contextmanager
def _samples(root: Path) -> Iterator[Any]:
    """Yield an empty FiftyOne dataset that lasts for this review."""
    from pymongo.errors import PyMongoError

    shared = mongo.find_mongod() is None
    with mongo.database(_import_fiftyone):
        import fiftyone as fo

        name = "-".join(re.findall("[a-z0-9]+", root.name.lower()))[:60] or "dataset"
        try:
            samples = fo.Dataset(f"{name}-review-{secrets.token_hex(4)}" if shared else name)
        except (ConnectionError, PyMongoError, RuntimeError, ValueError) as error:
            cure = f"Check {mongo.URI_VARIABLE} and its server, or unset it." if shared else "Install a newer MongoDB."
            raise PowerdataError(f"FiftyOne cannot use its MongoDB: {error}\n{cure}") from None
        try:
            yield samples
        finally:
            if shared:
                samples.delete()


def _start_app(listener: socket.socket, site: Any) -> tuple[str, threading.Thread]:
    """Serve the site from a thread, and return its address and that thread."""
    from fiftyone.server.events import set_port
    from hypercorn.asyncio import serve
    from hypercorn.config import Config

    port = listener.getsockname()[1]
    set_port(port)
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    serving = serve(site, config, shutdown_trigger=asyncio.Event().wait, mode="asgi")
    thread = threading.Thread(target=asyncio.run, args=(serving,), daemon=True)
    thread.start()
    return f"http://{LOOPBACK}:{port}{site.home}", thread


@contextmanager
def _redirect_page(url: str, dataset: Dataset) -> Iterator[str]:
    """Yield the address of a private file that sends a browser to `url`, since every account can read its command line.

    It lies in the dataset, because a browser that is a Snap cannot see the system's temporary folder.
    Sources are never written to, so for them it lies in that folder all the same.
    """
    parent = None if isinstance(dataset, SourceDataset) else dataset.root / STATE_FOLDER
    with tempfile.TemporaryDirectory(prefix="review-", dir=parent, ignore_cleanup_errors=True) as folder:
        page = Path(folder, "review.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
        yield page.as_uri()


def _sync_until_released(tags: TagStore | NoTags, released: threading.Event, app: threading.Thread) -> None:
    """Sync until released: each second, or less often where looking at all the sources is slow."""
    took = 0.0
    while not released.wait(max(_SYNC_SECONDS, 3 * took)):
        if not app.is_alive():
            raise RuntimeError("the web server has stopped")
        start = time.monotonic()
        tags.sync()
        took = time.monotonic() - start


def _serve(root: Path, tiles: bool, port: int | None, browser: bool, messages: MessagePipe) -> None:
    ready, released = threading.Event(), threading.Event()
    # A shell's background job inherits an ignored SIGINT, which would leave `interrupt_main` without effect.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_parent_exit(lambda: released.set() if ready.is_set() else _thread.interrupt_main())
    listener = _bind(port)
    # Nearly all that the start makes is there to stay, and searching it for garbage would take a second.
    gc.disable()
    with _samples(root) as samples:
        from bson import ObjectId

        from powerdata.viewers.fiftyone.samples import fill
        from powerdata.viewers.fiftyone.site import Site

        with reading_dataset_or_sources(root) as dataset, Workers() as workers:
            media, tracker = Media(dataset), None if isinstance(dataset, SourceDataset) else SourceTracker(dataset)
            shown = fill(samples, dataset, read_waiting(dataset, workers), media, tiles)
        shot_of = {ObjectId(sample): shot for sample, shot in shown.items()}
        tags = TagStore(tracker, samples._sample_collection, shot_of) if tracker else NoTags()
        tags.sync()
        url, app = _start_app(listener, Site(samples.name, media, tags))
        gc.freeze()
        gc.enable()
        ready.set()
        with _redirect_page(url, dataset) if browser else nullcontext("") as page:
            messages.send(Message("url", url, page))
            _sync_until_released(tags, released, app)


def main(root: str, kind: str, port: str, browser: str) -> None:
    """Serve the App until `review` closes our standard input. An empty `port` or `browser` means none."""
    messages = MessagePipe()
    log.addHandler(messages)
    log.setLevel(logging.INFO)
    code = 0
    try:
        with suppress(KeyboardInterrupt):
            _serve(Path(root), kind == "tiles", int(port) if port else None, bool(browser), messages)
    except (PowerdataError, OSError) as error:
        messages.send(Message("error", error.message() if isinstance(error, PowerdataError) else str(error)))
    except Exception:
        sys.excepthook(*sys.exc_info())
        code = 1
    # FiftyOne's exit handler would wait for the database that has just gone, or clear out other people's datasets.
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
