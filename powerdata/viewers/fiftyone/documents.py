"""Samples and labels as FiftyOne stores them in MongoDB. Only the App's process imports this.

Its own classes validate each vertex three times over, which would be most of a review's start.
"""

import random
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

import fiftyone as fo
from bson import ObjectId

Fields = dict[str, Any]

_AT_ONCE = 1000


def embedded(kind: type, **fields: Any) -> Fields:
    """Return what FiftyOne would store for `kind(**fields)`, such as a polyline."""
    blank = _blank(kind)
    return blank | fields | ({"_id": ObjectId()} if "_id" in blank else {})


@cache
def _blank(kind: type) -> Fields:
    return dict(kind().to_mongo())


def insert(samples: Any, each: Iterable[Fields]) -> list[str]:
    """Add a sample for each set of fields to an empty FiftyOne dataset, and return their ids in order."""
    # FiftyOne makes one sample itself, to show what else each must have.
    samples.add_sample(fo.Sample("/blank.jpg"))
    collection, ids = samples._sample_collection, list[str]()
    blank = collection.find_one_and_delete({}, {"_id": False})
    # Its `Shuffle` and `Take` go by this number.
    documents = (
        blank
        | {name: value for name, value in fields.items() if value is not None}
        | {"_rand": random.uniform(0.999, 1)}
        for fields in each
    )
    while batch := list(islice(documents, _AT_ONCE)):
        ids += map(str, collection.insert_many(batch).inserted_ids)
    return ids
