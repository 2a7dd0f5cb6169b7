"""Towline: coordination, spend control and governed queries for fleets of AI agents."""

from importlib import import_module

# Not `typing.TYPE_CHECKING`: the hook imports this package at every call, and `typing` is slow to load.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from towline.core.data_tools import DataTools
    from towline.sdk.agent import Agent, AsyncAgent
    from towline.sdk.client import AsyncClient, Client
    from towline.sdk.errors import ApiError, ClientError, LeaseLost, LeaseRefused, Throttled, Unreachable

__all__ = [
    "Agent",
    "ApiError",
    "AsyncAgent",
    "AsyncClient",
    "Client",
    "ClientError",
    "DataTools",
    "LeaseLost",
    "LeaseRefused",
    "Throttled",
    "Unreachable",
]

_HOMES = {
    "towline.core.data_tools": ("DataTools",),
    "towline.sdk.agent": ("Agent", "AsyncAgent"),
    "towline.sdk.client": ("AsyncClient", "Client"),
    "towline.sdk.errors": (
        "ApiError",
        "ClientError",
        "LeaseLost",
        "LeaseRefused",
        "Throttled",
        "Unreachable",
    ),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            try:
                return getattr(import_module(module), name)
            except ModuleNotFoundError as error:
                if error.name == module:
                    error.msg = f"{name} is in the package `towline`, and this is the small `towline-client`."
                raise
    raise AttributeError(f"module 'towline' has no attribute {name!r}")
