from .classifier import ImageClassifier as ImageClassifier
from .coding import DescriptorCoder as DescriptorCoder
from .folders import read_folder as read_folder
from .folders import read_voc as read_voc
from .pooling import PyramidPooling as PyramidPooling
from .scores import average_precision as average_precision
from .sift import DenseSIFT as DenseSIFT
from .stream import Patches as Patches
