"""A fitted model as settings and arrays, which `io` can write."""

from dataclasses import replace
from typing import Any

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.space import BrainSpace
from brainlm.encoding.model import EncodingModel, Readout
from brainlm.features.design import Scaler
from brainlm.lm.model import LanguageModel

ENCODING_MODEL = "encoding model"
"""The kind of archive that holds one."""

Exported = tuple[dict[str, Any], dict[str, np.ndarray]]


def export_model(model: EncodingModel, readout: Readout) -> Exported:
    """JSON settings and arrays from which `restore_model` rebuilds `model` with this `readout`."""
    space = readout.space
    settings = {
        "model": {"name": model.lm.name, "dtype": model.lm.dtype, "revision": model.lm.revision},
        "encoding": model.settings.model_dump(mode="json", exclude=None if readout.pooling else {"pooling"}),
        "subject": readout.subject,
        "layer": readout.layer,
        "tr": readout.tr,
        "delays": readout.delays,
        "bands": list(readout.scalers),
        "space": {
            "kind": space.kind,
            "shape": [int(size) for size in space.shape],
            "affine": None if space.affine is None else space.affine.tolist(),
            "names": space.names,
            "geometry": space.geometry,
        },
    }
    if readout.pooling:
        settings["pooling"] = readout.pooling
    arrays = {"weights": readout.weights, "alphas": readout.alphas, "targets": space.indices}
    for band, scaler in enumerate(readout.scalers.values()):
        arrays |= {f"mean_{band}": scaler.mean, f"scale_{band}": scaler.scale}
    return settings, arrays


def restore_model(
    settings: dict[str, Any], arrays: dict[str, np.ndarray], lm: LanguageModel, **options: Any
) -> EncodingModel:
    """The fitted model. `lm` must be the one it was fitted with; `options` go to `EncodingModel`."""
    fitted = settings["model"]
    if lm.revision != fitted["revision"]:
        raise InputError(
            f"The weights were fitted to {fitted['name']} at revision {fitted['revision']}, but {lm.name} "
            f"is at {lm.revision}. Name a folder that holds the first as the model, or fit again."
        )
    saved = settings["space"]
    space = BrainSpace(saved["kind"], tuple(saved["shape"]), arrays["targets"], geometry=saved["geometry"])
    space = replace(
        space,
        affine=saved["affine"] and np.array(saved["affine"]),
        names=saved["names"] and tuple(saved["names"]),
    )
    model = EncodingModel(lm, **options, **settings["encoding"])
    model.readout_ = Readout(
        subject=settings["subject"],
        space=space,
        layer=settings["layer"],
        tr=settings["tr"],
        delays=settings["delays"] and tuple(settings["delays"]),
        scalers={
            name: Scaler(arrays[f"mean_{band}"], arrays[f"scale_{band}"])
            for band, name in enumerate(settings["bands"])
        },
        weights=arrays["weights"],
        alphas=arrays["alphas"],
        pooling=settings.get("pooling"),
    )
    return model
