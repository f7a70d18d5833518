from .library import TherapyFit as TherapyFit
from .library import fit as fit
from .time_activity.study import TIAC as TIAC
from .time_activity.study import Kind as Kind
from .time_activity.study import Schedule as Schedule
from .time_activity.study import TherapyModel as TherapyModel
from .time_activity.study import TherapyStudy as TherapyStudy
