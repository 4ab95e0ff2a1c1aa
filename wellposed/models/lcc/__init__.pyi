from .coding import Coder as Coder
from .coding import lcc_encode as lcc_encode
from .estimator import LCC as LCC
from .formulation import coding_model as coding_model
from .sparse_coding import SparseCoding as SparseCoding
from .supervised import LCCClassifier as LCCClassifier
from .supervised import LCCRegressor as LCCRegressor
