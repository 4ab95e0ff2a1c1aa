from .lme import lme_baselines as lme_baselines
from .lme import lme_embedding as lme_embedding
from .lme import lme_inputs as lme_inputs
from .lme import lme_landscape as lme_landscape
from .lme_template import template_landscape as template_landscape
from .lme_template import template_line_search as template_line_search
