from rota.model.errors import InputError as InputError
from rota.model.errors import NotFoundError as NotFoundError
from rota.model.errors import RotaError as RotaError
from rota.model.errors import UnavailableError as UnavailableError
from rota.model.states import JobState as JobState
from rota.model.states import Outcome as Outcome
from rota.model.states import TaskState as TaskState
from rota.model.views import AttemptView as AttemptView
from rota.model.views import JobView as JobView
from rota.model.views import Progress as Progress
from rota.model.views import TaskView as TaskView
from rota.model.views import WhyView as WhyView
from rota.python.client import Client as Client
from rota.python.events import Event as Event
from rota.python.executor import Executor as Executor
from rota.python.future import Future as Future
from rota.python.future import RemoteError as RemoteError
from rota.python.future import TaskError as TaskError
from rota.python.job import Job as Job

__version__: str
