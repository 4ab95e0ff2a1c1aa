from .landscapes import camel as camel
from .landscapes import himmelblau as himmelblau
from .landscapes import muller_brown as muller_brown
from .landscapes import network_loss as network_loss
from .landscapes import rastrigin as rastrigin
from .landscapes import six_hump_camel as six_hump_camel
from .template import TemplateMatching as TemplateMatching
from .template import template_matching as template_matching
