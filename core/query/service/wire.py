"""Messages between the server and its engine process. Both ends are ours, on a private socket pair."""

import pickle
import struct
from typing import Any, BinaryIO, NamedTuple

from towline.core.base.config import Config

HEADER = struct.Struct("!Q")

COMPUTING = "computing"
"""Sent before a function is called. Nothing but the end of the process can stop one."""


class Setup(NamedTuple):
    config: Config
    database: bytes
    """A pickled function that gives Towline's own database. Loading it imports the driver."""
    folder: str
    """For temporary files. Whichever process outlives the other removes it."""


def frame(message: Any) -> bytes:
    body = pickle.dumps(message)
    return HEADER.pack(len(body)) + body


def receive(stream: BinaryIO) -> Any:
    header = stream.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    return pickle.loads(stream.read(HEADER.unpack(header)[0]))
