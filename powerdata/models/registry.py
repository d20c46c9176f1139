"""The table of models. A new model is a module with its network, and a row here.

Only the standard library is imported, so that `--help` can list the names.
"""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal


@dataclass(frozen=True)
class ModelSpec:
    """One model. The fields from `window` on apply to line models only."""

    task: Literal["lines", "instances"]
    network: str
    """The class or function that makes the network, as "module:name". It is imported when the model is first built.

    A line network takes no arguments but `options`, and maps images of N x 3 x H x W to logits of N x 1 x H x W, where
    32 divides H and W. An instance network first takes the number of classes and an `RcnnConfig`, as `MaskRcnn` does.
    """
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for `network`."""
    window: int = 512
    """The largest side in pixels that one pass predicts on. A network that pools over its whole input needs about the
    size that it was trained at."""
    loss: str = "bce-dice"
    paper_loss: str = "hybrid"
    """The default loss under `--recipe paper`."""
    min_batch: int = 1
    """2 for a network that normalises a single value over the batch."""
    starter: bool = False
    """Whether the starter's weights fit the network."""

    def build(self, *arguments: Any) -> Any:
        """Return a new network, a `torch.nn.Module` with random weights."""
        return resolve_name(self.network)(*arguments, **self.options)


_UNET, _RCNN = "powerdata.models.lines.unets:FusionUNet", "powerdata.models.instances.rcnn:MaskRcnn"
_DEEPLAB = "segmentation_models_pytorch:DeepLabV3Plus"
# The paper gives only the parameter count, which this decoder meets.
_DECODER = {"decoder_channels": 344, "decoder_aspp_separable": False}
_DEEPLAB_OPTIONS = {"encoder_name": "tu-mobilenetv2_100", "encoder_weights": None, **_DECODER}

MODELS = {
    "lite": ModelSpec("lines", "powerdata.models.lines.lite:Lite", window=1152, starter=True),
    "gunets": ModelSpec("lines", _UNET, {"ghost": True, "side_inputs": True, "shuffle": True}),
    "yunet": ModelSpec("lines", _UNET, paper_loss="bce"),
    "yunet-l": ModelSpec("lines", _UNET, loss="hybrid"),
    "improvement1": ModelSpec("lines", _UNET, {"ghost": True}),
    "improvement2": ModelSpec("lines", _UNET, {"ghost": True, "side_inputs": True}),
    "improvement3": ModelSpec("lines", _UNET, {"ghost": True, "shuffle": True}),
    "deeplabv3plus": ModelSpec("lines", _DEEPLAB, _DEEPLAB_OPTIONS, paper_loss="bce", min_batch=2),
    "mask-rcnn": ModelSpec("instances", _RCNN),
    "ms-rcnn": ModelSpec("instances", _RCNN, {"mask_scoring": True}),
    "ms-rcnn-mirwm": ModelSpec("instances", _RCNN, {"mask_scoring": True, "relation": True}),
}
DEFAULT_MODELS = {"lines": "lite", "instances": "ms-rcnn-mirwm"}


def model_names(task: str) -> list[str]:
    """Return the names of the models of a task, "lines" or "instances"."""
    return [name for name, spec in MODELS.items() if spec.task == task]
