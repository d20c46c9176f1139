"""The run folder: what was trained, on what, and how. Reading it needs no torch."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from powerdata.errors import PowerdataError
from powerdata.files import read_stored
from powerdata.options import Option, Seed, options_of
from powerdata.transforms.options import Resizing, Tiling

FORMAT_VERSION = 2
"""That of a run with `shrink` and `only_cables`. Any other is stored as version 1."""
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"

Positive = Annotated[float, Meta(gt=0, le=1e6)]
Steps = Annotated[int, Meta(ge=1, le=10**9)]
_BACKBONES, _LOSSES = ("resnet18", "resnet50", "resnet101", "tiny"), ("bce", "bce-dice", "hybrid")
_WEIGHTS = "What lite (starter, none) or an instance model's backbone (imagenet, none, a file) starts from."


class TrainSettings(Struct, frozen=True, kw_only=True):
    """How a model is trained. Training stops at the first of `epochs`, `steps` and `minutes` that is set."""

    model: str
    recipe: Annotated[Literal["default", "paper"], Option("Our settings, or the paper's.")] = "default"
    optimiser: Literal["adamw", "sgd", "muon"] = "adamw"
    rate: Annotated[Positive, Option("The highest learning rate.")]
    weight_decay: float = 0.0
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    clip: float | None = None
    """The largest gradient norm."""
    batch: Annotated[int, Meta(ge=1, le=4096), Option("Examples a step, in each process.", "N")]
    size: Annotated[int, Meta(ge=32, le=4096), Option("Side of a training example in pixels.", "N")]
    mixed_precision: bool = True
    """Train in 16 bits where the device is fast at it."""
    loss: Annotated[str | None, Option("The loss of a line model.", choices=_LOSSES)] = None
    backbone: Annotated[str | None, Option("The backbone of an instance model.", choices=_BACKBONES)] = None
    weights: Annotated[str | None, Option(_WEIGHTS, "starter|imagenet|none|FILE")] = None
    epochs: Annotated[Positive | None, Option("Stop after this many passes over the list.", "N")] = None
    steps: Annotated[Steps | None, Option("Stop a training after this many steps.", "N")] = None
    minutes: Annotated[Positive | None, Option("Fit the whole command into this time.", "N")] = None
    seed: Seed = 0


TRAIN = options_of(TrainSettings)
VALIDATE = {name: option for name, option in TRAIN.items() if name != "recipe"}


class RunRecord(Struct, kw_only=True):
    """The content of run.json."""

    format_version: int = 1
    settings: TrainSettings
    classes: list[str]
    framing: Tiling | Resizing | None = None
    """How the dataset made images of its shots. New photos are brought to the same scale."""
    dataset: str = ""
    """The dataset's folder, relative to the run's."""
    fingerprint: str = ""
    fold: int | None = None
    finished: bool = False
    steps: int = 0
    seconds: float = 0.0
    validation: dict[str, float | None] = {}
    """The finished model's scores on the validation list."""
    trained_on: list[str] = []
    """Digests of the photos that the model has seen, so that none is scored as unseen under another name."""
    signatures: list[str] = []
    """Of the same photos, which tell them again after they were saved anew, resized, mirrored or turned."""
    fingerprints: dict[str, str] = {}
    """That of each of the dataset's lists, by its name, as it was when the training began."""
    shrink: int = 1
    """The most that a large photo is shrunk by, after `framing`, before a line model sees it."""
    only_cables: bool = False
    """Whether a line model's masks keep only what traces as a cable."""


def read_run(folder: Path) -> RunRecord:
    """Return the run.json of a folder, or raise an error that says what to name instead."""
    if not (folder / RECORD).is_file():
        folds = fold_folders(folder)
        cure = f'Name a fold, such as "{folds[0]}".' if folds else "Name a folder that `powerdata train` wrote."
        raise PowerdataError(f"{folder}: it is not a run: there is no {RECORD} in it.\n{cure}")
    return read_stored(folder / RECORD, RunRecord, FORMAT_VERSION)


def fold_folders(folder: Path) -> list[Path]:
    """Return the runs that `train --fold all` left in a folder, in order."""
    return sorted((path.parent for path in folder.glob(f"fold*/{RECORD}")), key=lambda fold: (len(fold.name), fold))
