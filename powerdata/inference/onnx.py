"""A line model as an ONNX file that takes a photo's own pixels."""

import copy
import json
import logging
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from powerdata.cables.sliding_window import STRIDE
from powerdata.cables.starter import LONGEST
from powerdata.errors import PowerdataError
from powerdata.files import write_whole
from powerdata.models.lines.inputs import network_input
from powerdata.models.registry import MODELS
from powerdata.tasks.predictor import Predictor


class _OnPhotos(nn.Module):
    def __init__(self, network: nn.Module, shrink: int) -> None:
        super().__init__()
        self.network, self.shrink = network, shrink

    def forward(self, pixels: Tensor) -> Tensor:
        _, height, width, _ = pixels.shape
        if self.shrink == 1:
            return self._probabilities(network_input(pixels))[:, 0]
        # This is `shrink_factor` for sizes that are not known yet.
        factor = torch.sym_max(1, torch.sym_min(self.shrink, (torch.sym_max(height, width) + LONGEST // 2) // LONGEST))
        size: Any = [(side + factor - 1) // factor for side in (height, width)]
        shrunk = F.interpolate(network_input(pixels).contiguous(), size, mode="bilinear", antialias=True)
        return F.interpolate(self._probabilities(shrunk), (height, width), mode="bilinear")[:, 0]

    def _probabilities(self, images: Tensor) -> Tensor:
        below, beside = ((side + STRIDE - 1) // STRIDE * STRIDE - side for side in images.shape[2:])
        logits = self.network(F.pad(images, (0, beside, 0, below)).contiguous())
        return torch.sigmoid(F.pad(logits, (0, -beside, 0, -below)))


def export_onnx(predictor: Predictor, path: Path) -> Path:
    """Write a model from `pixels` (N x H x W x 3, RGB, uint8) to probabilities (N x H x W), for any N, H and W."""
    run, model = predictor.run, predictor.run.settings.model
    if MODELS[model].task != "lines":
        raise PowerdataError(f"{model} cannot be exported.\n--onnx is for the line models.")
    if path.exists():
        raise PowerdataError(
            f"{path}: it exists already.\nDelete it, or give --onnx another name. Nothing was changed."
        )
    facts = {"model": model, "classes": run.classes, "framing": run.framing, "fingerprint": run.fingerprint}
    data = onnx_bytes(predictor.network, facts, shrink=run.shrink)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, data)
    return path


def onnx_bytes(network: nn.Module, facts: Mapping[str, object], *, shrink: int = 1, optimise: bool = True) -> bytes:
    """Return a line network as such a file, with `facts` in its metadata. Optimising folds the batch norms in."""
    on_photos = _OnPhotos(copy.deepcopy(network).cpu(), shrink).eval()
    example = torch.zeros(2, 100, 140, 3, dtype=torch.uint8)
    free = {"pixels": dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)}
    # The exporter warns of its own internals, about which a user can do nothing.
    with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        logger = logging.getLogger("torch.onnx")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        names: dict[str, Any] = {"input_names": ["pixels"], "output_names": ["chance"]}
        program = torch.onnx.export(
            on_photos, (example,), **names, dynamic_shapes=free, optimize=optimise, verbose=False
        )
    assert program is not None
    program.model.metadata_props["powerdata"] = json.dumps(msgspec.to_builtins(facts))
    # Each node carries the Python stack that made it, with the paths of this machine.
    for node in program.model.graph:
        node.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())
