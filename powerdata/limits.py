"""How much input is taken. docs/sources.md states the same figures."""

PIXELS = 500_000_000
SIDE = 65_500  # The longest side that a JPEG can have.
FILE_BYTES = 2 * 2**30
VERTICES = 1_000_000
# Of one line or outline.
CROSSINGS = 20_000
CLOSE_EDGES = 5_000_000
OUTLINE = 5_000_000
COORDINATE = 10_000_000
IMAGES = 5_000_000
