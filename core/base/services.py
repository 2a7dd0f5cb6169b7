"""What the parts of one server share outside the database."""

from typing import TypeVar, cast

T = TypeVar("T")


class Services:
    """One instance of each class, found by that class: `tx.services[PriceBook]`. `core.app` makes them."""

    def __init__(self, *instances: object) -> None:
        self._by_class = {type(instance): instance for instance in instances}

    def __getitem__(self, kind: type[T]) -> T:
        return cast(T, self._by_class[kind])
