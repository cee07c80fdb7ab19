"""The choices that define a simulated data set."""

from pydantic import Field

from brainlm.data.settings import Settings


class SimulationSettings(Settings):
    """The choices that define a simulated data set.

    Attributes
    ----------
    n_subjects : each has voxels, noise and a haemodynamic response of their own.
    repeats : how often the test story is presented; two or more give a noise ceiling.
    tr : seconds between volumes.
    voxel_size : millimetres.
    signal : the share of a responsive voxel's variance that words explain, motion and drift aside.
    """

    n_subjects: int = Field(default=2, ge=1, le=99)
    repeats: int = Field(default=2, ge=1, le=20)
    tr: float = Field(default=2.0, ge=0.4, le=4.0)
    voxel_size: float = Field(default=9.0, ge=2.0, le=20.0)
    signal: float = Field(default=0.5, ge=0.0, lt=1.0)
    seed: int = Field(default=0, ge=0)
