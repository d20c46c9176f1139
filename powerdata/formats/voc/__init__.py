"""Pascal VOC: XML files of boxes, and class masks."""

from powerdata.formats.voc.masks import VOID, voc_colour, voc_layers, voc_mask, voc_values

__all__ = ["VOID", "voc_colour", "voc_layers", "voc_mask", "voc_values"]
