from .data.errors import InputError as InputError
from .data.run import Run as Run
from .data.transcript import Transcript as Transcript
from .lm.model import LanguageModel as LanguageModel
from .ridge.estimator import VoxelwiseRidge as VoxelwiseRidge
