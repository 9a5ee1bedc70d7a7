"""What runs beside an allocation's tasks: `setup`, `cleanup` and sidecars."""

from msgspec import Struct


class CompanionRecord(Struct, kw_only=True, omit_defaults=True):
    name: str
