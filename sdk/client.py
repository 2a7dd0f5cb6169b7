"""The clients: every operation as a typed method, such as `client.leases.acquire(resource="deploy")`."""

from typing import Self

from towline.sdk.drive import Async, Blocking
from towline.sdk.generated.operations import Operations


class Client(Operations[Blocking]):
    make_driver = Blocking

    def close(self) -> None:
        self.driver.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(Operations[Async]):
    make_driver = Async

    async def aclose(self) -> None:
        await self.driver.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
