"""The starter's weights, for a `lite` network in PyTorch."""

from pathlib import Path

import onnx
import torch
from torch import nn

from powerdata.cables.starter import FILE


def load_starter(network: nn.Module, file: Path = FILE) -> None:
    """Give a `lite` network the weights in an ONNX file that `starter/make.py` wrote."""
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(file).graph.initializer}
    # The file has no use for the batch norms' counts of steps.
    state = network.state_dict()
    network.load_state_dict(
        state | {name: torch.tensor(stored[f"network.{name}"]) for name in state if state[name].ndim}
    )
