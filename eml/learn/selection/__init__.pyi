from .logs import select as select
from .methods import Selection as Selection
from .selector import FeatureSelector as FeatureSelector
