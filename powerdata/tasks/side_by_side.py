"""Several photos at once. Decoding, tracing and drawing use one core each, and would leave the others idle."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch

from powerdata.shots import Photo

T = TypeVar("T")
R = TypeVar("R")

_HUGE = 50_000_000
_ALONE = threading.Lock()


def side_by_side(function: Callable[[T], R], items: Sequence[T], most: int) -> Generator[R, None, None]:
    """Yield the results in order. Up to `most` items are worked on at once, and share PyTorch's threads."""
    threads = torch.get_num_threads()
    count = min(most, threads, len(items))
    if count < 2:
        yield from map(function, items)
        return
    lanes = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,))
    pending = deque[Future[R]]()
    try:
        for item in items:
            pending.append(lanes.submit(function, item))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        lanes.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def room_for(photo: Photo) -> AbstractContextManager[object]:
    """Wait, if the photo takes gigabytes to predict on, until no other such photo is worked on."""
    return _ALONE if photo.width * photo.height > _HUGE else nullcontext()
