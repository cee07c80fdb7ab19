"""How much of a decoded text's fit is more than a search finds in noise."""

import numpy as np
from scipy import fft, ndimage

from brainlm.stats.scores import ratio

# A word's stretch is a Gaussian this wide, around the peak of its response. Both in seconds.
STRETCH_SECONDS = 8.0
PEAK_SECONDS = 5.0


def agreement(recorded: np.ndarray, predicted: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """The cosine of two (n_volumes, n_directions) arrays under each row of (n, n_volumes) weights.

    Both are first filtered so that the recording's mean spectrum is flat, since any smooth prediction
    fits smooth noise.
    """
    spectra = [fft.dct(each, axis=0, norm="ortho") for each in (recorded, predicted)]
    power = ndimage.gaussian_filter1d(np.square(spectra[0]).mean(axis=1), len(recorded) / 20)
    flatten = ratio(np.ones(1), np.sqrt(power + 1e-3 * power.mean()))[:, None]
    one, other = (fft.idct(each * flatten, axis=0, norm="ortho") for each in spectra)
    products = [nearness @ np.sum(a * b, axis=1) for a, b in ((one, other), (one, one), (other, other))]
    return ratio(products[0], np.sqrt(products[1] * products[2]))


def stretches(word_times: np.ndarray, volume_times: np.ndarray) -> np.ndarray:
    """(n_words, n_volumes) weights of the volumes that bear on each word."""
    return np.exp(-0.5 * np.square((volume_times - word_times[:, None] - PEAK_SECONDS) / STRETCH_SECONDS))


def confidence(found: np.ndarray, in_noise: float) -> np.ndarray:
    """From 0 to 1: the share of the agreement `found` that exceeds what the same search reached in noise."""
    return ratio(found - max(in_noise, 0), found).clip(0, 1)


def prominence(topic: np.ndarray, values: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """The power of the (n_volumes, n_units) topic that was read, over that of the recording, under each row
    of (n, n_volumes) weights. Its mean is 1, so it only moves confidence between the stretches of a run."""
    shares = ratio(nearness, nearness.sum(axis=1, keepdims=True))
    power = ratio(np.square(shares @ topic).sum(axis=1), shares @ np.square(values).sum(axis=1))
    return power / power.mean() if power.any() else np.ones_like(power)
