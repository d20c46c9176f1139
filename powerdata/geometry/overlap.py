"""How much of one set of shapes lies on another."""

import numpy as np
import shapely

from powerdata.shots import Floats, Geometries

_INTRICATE = 10_000


def shares_near(shapes: Geometries, others: Geometries, slack: float) -> Floats:
    """Return the share of each shape's area that lies within `slack` of the others.

    A shape among the others that has very many vertices gets no slack, since widening it would take too long.

    >>> shares_near(shapely.box([0, 0], [0, 6], 100, [4, 10]), shapely.box([0], 2, 100, 4), 1)
    array([0.75, 0.  ])
    """
    grown = others.copy()
    plain = shapely.get_num_coordinates(others) <= _INTRICATE
    grown[plain] = shapely.buffer(shapely.simplify(others[plain], slack / 10), slack, quad_segs=2)
    index = shapely.STRtree(grown)
    shares = []
    for shape in shapes:
        met = grown[index.query(shape, "intersects")]
        whole = shapely.covers(met, shape).any()
        shares.append(1.0 if whole else shape.intersection(shapely.union_all(met)).area / shape.area)
    return np.array(shares)
