"""The MongoDB that FiftyOne needs. One that we start lives in a temporary folder and ends with the review."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from powerdata.errors import PowerdataError
from powerdata.viewers.processes import LOOPBACK, log_tail, on_parent_exit, start_module

URI_VARIABLE = "FIFTYONE_DATABASE_URI"

_START_SECONDS = 120
_INSTALL = (
    "Install it with `conda install -c conda-forge mongodb` or from mongodb.com, so that `mongod` is on PATH, "
    f"or set {URI_VARIABLE} to a running server."
)


def find_mongod() -> str | None:
    """Return the program to start: FiftyOne's own, else the one on PATH. None means that a server was named."""
    if os.environ.get(URI_VARIABLE):
        return None
    with suppress(metadata.PackageNotFoundError):
        folder = metadata.distribution("fiftyone-db").locate_file("fiftyone/db/bin")
        if bundled := shutil.which("mongod", path=str(folder)):
            return bundled
    if program := shutil.which("mongod"):
        return program
    raise PowerdataError(f"FiftyOne needs MongoDB, and was installed without it.\n{_INSTALL}")


@contextmanager
def database(meanwhile: Callable[[str], object] = len) -> Iterator[str]:
    """Yield the URI of a running MongoDB. That of one that we start holds its password.

    `meanwhile` is called with the URI while the server starts.
    """
    program = find_mongod()
    if program is None:
        meanwhile(os.environ[URI_VARIABLE])
        yield os.environ[URI_VARIABLE]
        return
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryFile() as log,
        start_module(__name__, program, str(port), stdout=subprocess.PIPE, stderr=log) as supervisor,
    ):
        assert supervisor.stdout
        key = supervisor.stdout.readline().decode().strip()
        uri = f"mongodb://__system:{key}@{LOOPBACK}:{port}/?authSource=local"
        meanwhile(uri)
        deadline = time.monotonic() + _START_SECONDS
        while not _listens(port):
            if supervisor.poll() is not None or time.monotonic() > deadline:
                raise PowerdataError(f"{program}: MongoDB did not start.\n{log_tail(log)}{_INSTALL}")
            time.sleep(0.1)
        yield uri


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def _supervise(program: str, port: str) -> None:
    """Print a new password, and run mongod until our standard input closes, as it does however our parent ends."""
    with tempfile.TemporaryDirectory(prefix="powerdata-mongo-") as folder:
        # A key file is the password of the user `__system` from the start. A first user could be made by anyone.
        key, key_file = secrets.token_hex(32), Path(folder, "key")
        key_file.touch(0o600)
        key_file.write_text(key)
        print(key, flush=True)
        command = [program, "--dbpath", folder, "--bind_ip", LOOPBACK, "--port", port, "--quiet"]
        command += ["--keyFile", str(key_file), "--setParameter", "enableLocalhostAuthBypass=0"]
        command += ["--wiredTigerCacheSizeGB", "1"] + ["--nounixsocket"] * (sys.platform != "win32")
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as mongod:
            # Its data is thrown away, so an orderly shutdown would only make the user wait.
            on_parent_exit(mongod.kill)
            mongod.wait()


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
