from .embedding.embed import embed as embed
from .embedding.optimize import front as front
from .embedding.optimize import optimize as optimize
from .embedding.solve import solve as solve
from .embedding.tighten import tighten as tighten
from .embedding.trust import TrustRegion as TrustRegion
from .errors import EmlError as EmlError
from .readers import read as read
