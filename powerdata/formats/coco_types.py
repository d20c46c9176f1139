"""The COCO files of a dataset, as types."""

from typing import Any

from msgspec import Struct

from powerdata.shots import Category


class CocoImage(Struct):
    id: int
    file_name: str
    width: int
    height: int
    shots: list[str]
    augmented: bool
    window: tuple[int, int, int, int] | None
    """The x, y, width and height of the part of its shot that the image shows; None when augmented."""


class CocoAnnotation(Struct, gc=False):
    id: int
    image_id: int
    category_id: int
    iscrowd: int
    area: int
    bbox: tuple[float, float, float, float]
    segmentation: list[list[float]]


class Coco(Struct):
    info: dict[str, Any]
    licenses: list[Any]
    categories: list[Category]
    images: list[CocoImage]
    annotations: list[CocoAnnotation]

    def by_image(self) -> dict[int, list[CocoAnnotation]]:
        """Return the annotations of every image, by its id."""
        grouped: dict[int, list[CocoAnnotation]] = {image.id: [] for image in self.images}
        for annotation in self.annotations:
            grouped[annotation.image_id].append(annotation)
        return grouped
