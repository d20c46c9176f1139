"""How much input is taken. docs/sources.md states the same figures."""

PIXELS = 500_000_000
SIDE = 65_500  # The longest side that a JPEG can have.
FILE_BYTES = 2 * 2**30
YAML_BYTES = 2**20
FRAMES = 500_000  # Of one CVAT video export, whose header alone says how many there are.
VERTICES = 1_000_000
# Of one line or outline.
CROSSINGS = 20_000
CLOSE_EDGES = 5_000_000
OUTLINE = 5_000_000
COORDINATE = 10_000_000
IMAGES = 15_000_000  # A default build of 100,000 4K shots writes at most 12,000,000.
ZIP_RATIO = 100
ZIP_FREE_BYTES = 2**26  # A file in a zip may expand to this whatever its ratio, and a whole zip to four times this.
ZIP_DEPTH = 100
