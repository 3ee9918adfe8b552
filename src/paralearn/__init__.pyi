from . import datasets as datasets
from . import optimizers as optimizers
from . import para as para
from . import protocol as protocol
from . import rules as rules
from . import schedules as schedules
from ._category.backprop import Backprop as Backprop
from ._category.custom_error import CustomError as CustomError
from ._category.faults import CompositionError as CompositionError
from ._category.faults import NonFiniteError as NonFiniteError
from ._category.faults import PartError as PartError
from ._category.learn import Learner as Learner
from ._category.nnet import Implementation as Implementation
from ._category.nnet import NNet as NNet
from ._category.para import Para as Para
from ._category.spaces import R as R
from ._category.spaces import Set as Set
from ._category.spaces import Space as Space
from ._category.wiring import Wiring as Wiring
from ._category.wiring import identity as identity
from ._category.wiring import permute as permute
from ._category.wiring import swap as swap
from ._drawing.picture import draw as draw
from ._training.model import Model as Model
from ._training.saving import load as load
from .para._embedding import Index as Index

__version__: str
