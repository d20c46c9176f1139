"""Pure geometry on arrays of shapes: repair, transform, clip, rasterise."""
