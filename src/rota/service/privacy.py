"""What everyone may see of a job: its name, requests, states and times, and none of its text."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rota.model.access import Caller
from rota.model.states import TaskState
from rota.model.views import TaskView, WhyView

V = TypeVar("V", bound=Struct)

# By name, at any depth, so that a view which gains such a field is covered from the start.
_BLANKS: dict[str, object] = {
    "command": None,
    "argv": [],
    "env": {},
    "params": {},
    "dir": "",
    "message": "",
    "engine": None,
    "stderr_files": [],
}


def shown_to(caller: Caller, owner: str, view: V) -> V:
    """The view of something that `owner` has submitted, as the caller may see it."""
    if caller.manages(owner):
        return view
    public: V = _blanked(view)
    if isinstance(public, WhyView):
        public.message = f"It belongs to {owner}. Only {owner} and admins are told more."
    return public


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_blanked, value))
    if not isinstance(value, Struct):
        return value
    fields = {name: getattr(value, name) for name in value.__struct_fields__}
    public = {
        name: _BLANKS[name] if held and name in _BLANKS else _blanked(held)
        for name, held in fields.items()
    }
    if isinstance(value, TaskView) and value.state is TaskState.HELD:
        public["reason"] = None  # A hook's or an engine's own words, which may quote anything.
    return replace(value, **public)
