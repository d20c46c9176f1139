"""Where tiles go."""


def starts(length: int, size: int, overlap: int = 0) -> list[int]:
    """Return where each tile starts along one side. The last moves inward to end at the edge.

    >>> starts(1200, 512)
    [0, 512, 688]
    >>> starts(300, 512)
    [0]
    """
    last = max(length - size, 0)
    return [*range(0, last, size - overlap), last]
