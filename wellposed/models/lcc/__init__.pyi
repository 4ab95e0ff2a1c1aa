from .coding import Coder as Coder
from .coding import lcc_encode as lcc_encode
