"""Everything the SDK raises."""

from towline.sdk.shapes import Json


class ClientError(Exception):
    """The base of them all."""

    code = "client_error"
    retryable = False
    is_outage = False
    """The server is away or broken, as opposed to saying no."""


class Unreachable(ClientError):
    """No answer came: the connection failed or timed out."""

    code = "network_error"
    retryable = True
    is_outage = True


class ApiError(ClientError):
    """The server answered with a failure."""

    def __init__(self, http_status: int, body: Json) -> None:
        super().__init__(body["message"])
        self.http_status = http_status
        self.is_outage = http_status >= 500
        self.body = body
        self.code = body["code"]
        self.retryable = body["retryable"]


class Refused(ClientError):
    """An expected outcome that a helper cannot go on from. `answer` is the server's."""

    def __init__(self, answer: Json) -> None:
        super().__init__(answer.get("message") or answer["reason"])
        self.answer = answer


class LeaseRefused(Refused):
    code = "lease_held"


class Throttled(Refused):
    code = "throttled"


class LeaseLost(ClientError):
    code = "lease_lost"
