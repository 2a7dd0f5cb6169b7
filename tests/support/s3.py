"""A store that speaks S3, on loopback, which knows only made-up keys."""

import logging
from contextlib import contextmanager

import httpx

KEYS = {"AWS_ACCESS_KEY_ID": "made-up-key", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}
_SIGNED = "AWS4-HMAC-SHA256 Credential=made-up-key/20260101/us-east-1/s3/aws4_request, Signature=0"


class Store:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self._client = httpx.Client(base_url=endpoint, trust_env=False)

    def put(self, path, content=b""):
        """A path with no slash makes a bucket."""
        headers = {"content-type": "application/octet-stream", "authorization": _SIGNED}
        self._client.put(f"/{path}", content=content, headers=headers).raise_for_status()

    def close(self):
        self._client.close()


@contextmanager
def running_store():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    store = Store("http://{}:{}".format(*server.get_host_and_port()))
    try:
        yield store
    finally:
        store.close()
        server.stop()
