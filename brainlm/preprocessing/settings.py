"""How a subject's runs are prepared."""

from pydantic import Field

from brainlm.data.settings import Settings


class PreprocessingSettings(Settings):
    """What is removed from each run, and what the targets are.

    Attributes
    ----------
    detrend : remove a linear trend.
    high_pass : remove drift slower than this, in Hz, with cosine regressors. 0 keeps it.
    region_means : make each region's mean the target, in place of its voxels.
    top_fraction : the share of each region that a localiser map selects.
    """

    detrend: bool = True
    high_pass: float = Field(default=1 / 128, ge=0)
    region_means: bool = False
    top_fraction: float = Field(default=0.1, gt=0, le=1)
