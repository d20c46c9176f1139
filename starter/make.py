"""Train the starter model on generated pictures alone, and write it as an ONNX file.

Usage: python starter/make.py [OUT] [--minutes 40] [--batch 6] [--size 224] [--start FILE]
It needs the [train] extra. OUT is the package's own file unless another is named. The defaults suit a CPU.
"""

import argparse
import time
from pathlib import Path

import cv2
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from powerdata.cables.starter import FILE
from powerdata.inference.onnx import onnx_bytes
from powerdata.models.lines.inputs import network_input
from powerdata.models.lines.lite import Lite
from powerdata.models.lines.losses import bce_dice
from powerdata.models.lines.starter import load_starter
from powerdata.parallel import cores
from powerdata.synthetic.crops.cables import crops
from powerdata.tasks.devices import half_type, pick_device
from powerdata.tasks.run_record import TrainSettings
from powerdata.training.optimisers import learning_rate_at, make_optimisers

DRAWS = 3
"""How often a picture is trained on, on average. Painting one takes longer than learning from it."""
POOL_BATCHES = 200


class Crops(IterableDataset):
    def __init__(self, size, seed):
        self.size, self.seed = size, seed

    def __iter__(self):
        cv2.setNumThreads(1)
        return crops(self.size, (self.seed, get_worker_info().id))


def batches(size, batch, seed, device):
    """Yield pixels and masks, drawn at random from a pool in which new pictures take the place of the oldest."""
    fresh, room = batch // DRAWS, batch * POOL_BATCHES
    pixels = torch.empty((room, size, size, 3), dtype=torch.uint8, device=device)
    masks = torch.empty((room, size, size), dtype=torch.uint8, device=device)
    loader = DataLoader(Crops(size, seed), fresh, num_workers=max(cores() - 1, 1), prefetch_factor=4)
    for step, (new_pixels, new_masks) in enumerate(loader):
        start = step * fresh % room
        pixels[start : start + fresh], masks[start : start + fresh] = new_pixels, new_masks
        chosen = torch.randint(min((step + 1) * fresh, room), (batch,), device=device)
        yield varied(pixels[chosen], masks[chosen], step)


def varied(pixels, masks, step):
    """Return the network's input and its target, in one of eight orientations and with other colours."""
    pixels, masks = (each.rot90(step, (1, 2)).flip([1] * (step // 4 % 2)) for each in (pixels, masks))
    images = network_input(pixels.contiguous())
    saturation, contrast, light = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    images = torch.lerp(images.mean(1, keepdim=True), images, 0.3 + 0.9 * saturation)
    images = (images * (0.7 + 0.5 * contrast) + 0.7 * (light - 0.5)).clamp(-2, 2)
    return images.contiguous(memory_format=torch.channels_last), masks[:, None] / 255


def train(start, minutes, steps, batch, size, seed):
    """Return the network, and how many steps it made before the nearer of the two limits."""
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    device = pick_device()
    network = Lite().to(device, memory_format=torch.channels_last)
    if start:
        load_starter(network, start)
    rate = 2e-3 if start else 4e-3
    settings = TrainSettings(model="lite", optimiser="muon", rate=rate, weight_decay=0.05, batch=batch, size=size)
    optimisers, began = make_optimisers(network, settings), time.monotonic()
    for step, (images, target) in enumerate(batches(size, batch, seed, device)):
        if (progress := max(step / steps, (time.monotonic() - began) / 60 / minutes)) >= 1:
            break
        with torch.autocast(device.type, torch.bfloat16, enabled=half_type(device) == torch.bfloat16):
            logits = network(images)
        loss = bce_dice(logits.float(), target, torch.ones_like(target))
        loss.backward()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate_at(progress, settings)
            optimiser.step()
            optimiser.zero_grad()
        if step % 500 == 0:
            print(f"{progress:4.0%}  step {step:,}  loss {loss.item():.3f}", flush=True)
    return network, step


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=FILE)
    parser.add_argument("--start", type=Path, help="go on from an earlier file of this script")
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--steps", type=int, default=10**9)
    parser.add_argument("--batch", type=int, default=6)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    network, steps = train(given.start, given.minutes, given.steps, given.batch, given.size, given.seed)
    facts = {"model": "lite", "steps": steps, "batch": given.batch, "size": given.size, "seed": given.seed}
    print(facts)
    given.out.write_bytes(onnx_bytes(network, facts, optimise=False))
