from . import images as images
from . import lcc as lcc
from . import lme as lme
