"""The table of licences that goes with an export, as only COCO has a place for them."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from powerdata.formats.coco_types import Coco
from powerdata.shots import Licence
from powerdata.sources.licences import COLUMNS, TABLE
from powerdata.store.subsets import spreadsheet


def licence_files(licences: Mapping[str, Licence | None]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of the table, if any image has a licence. Images are named without suffix."""
    if any(licences.values()):
        rows = ((name, *msgspec.structs.astuple(own or Licence(""))) for name, own in sorted(licences.items()))
        yield TABLE, spreadsheet(COLUMNS, rows)


def image_licences(lists: Iterable[Coco]) -> dict[str, Licence | None]:
    """Return the licence of each image in the lists, as `licence_files` takes them."""
    found: dict[str, Licence | None] = {}
    for coco in lists:
        listed = {each["id"]: msgspec.convert(each, Licence) for each in coco.licenses}
        found |= {image.file_name.rpartition(".")[0]: listed.get(image.license) for image in coco.images}
    return found
