"""Noise and blur have the stated strength, leave their input alone and move nothing."""

import numpy as np
import pytest

from powerdata.transforms.effects import degraded


def test_noise_is_white_and_normal_or_a_few_specks():
    grey = np.full((200, 301, 3), 128, np.uint8)
    sigmas, shares = [], []
    for seed in range(100):
        noisy = degraded(grey, ("noise",), seed)
        noise = noisy - 128.0
        if (noise == 0).mean() > 0.9:
            specks = noisy[noise.any(axis=2)]
            assert set(map(tuple, specks.tolist())) == {(0, 0, 0), (255, 255, 255)}
            assert 0.37 < (specks == 255).mean() < 0.63
            shares.append(len(specks) / (200 * 301))
        else:
            sigmas.append(noise.std())
            unit = noise / noise.std()
            assert abs(unit.mean()) < 0.02 and abs((unit**4).mean() - 3) < 0.1
            assert all(abs((unit * np.roll(unit, 1, axis)).mean()) < 0.02 for axis in range(3))
    assert (grey == 128).all() and 35 < len(sigmas) < 65
    assert 2.5 < min(sigmas) < 3.5 and 12 < max(sigmas) < 13
    assert 0.00095 < min(shares) < 0.0015 and 0.0045 < max(shares) <= 0.005


def test_two_images_do_not_share_their_noise():
    grey = np.full((128, 128, 3), 128, np.uint8)
    noises = [degraded(grey, ("noise",), seed).ravel() for seed in range(20)]
    assert np.abs(np.corrcoef(noises) - np.eye(20)).max() < 0.03


def test_blur_spreads_a_dot_evenly_by_up_to_three_pixels():
    dot = np.zeros((15, 15, 3), np.uint8)
    dot[7, 7] = 255
    reaches = set()
    for seed in range(100):
        spread = degraded(dot, ("blur",), seed)[..., 0]
        assert (spread == spread[::-1, ::-1]).all() and spread[7, 7] < 255
        assert int(spread.sum()) == pytest.approx(255, abs=12)
        reaches.add(np.abs(np.argwhere(spread) - 7).max())
    assert reaches == {1, 2, 3}


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (33, 2)])
def test_any_size_and_a_view_of_a_photo(size):
    photo = np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8)
    view, before = photo[: size[0], : size[1]], photo.copy()
    for seed in range(8):
        for effects in (("noise",), ("blur", "noise")):
            assert (degraded(view, effects, seed) == degraded(view.copy(), effects, seed)).all()
    assert (photo == before).all()
