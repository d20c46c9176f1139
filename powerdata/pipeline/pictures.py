"""What a dataset knows of the pictures that its photos show."""

from pathlib import Path

from powerdata.curate import scenes, scenes_features
from powerdata.curate.signatures import signature_of
from powerdata.pipeline import state


def stored_signatures(root: Path) -> dict[str, str]:
    """Return the signatures of a dataset's photos, by digest. This needs no sources."""
    version, features = state.load(root, state.FEATURES, tuple[int, dict[str, bytes]]) or (None, {})
    return {
        photo: signature_of(scenes_features.unpack(stored).sketch)
        for photo, stored in features.items()
        if stored and version == scenes.VERSION
    }
