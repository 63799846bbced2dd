from .loop import Decision as Decision
from .loop import Region as Region
from .loop import System as System
from .loop import active_learning as active_learning
