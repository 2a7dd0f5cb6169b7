"""Objects in a store that speaks S3. Only the keys that the source names are used, and none is looked for."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import takewhile
from pathlib import PurePath, PurePosixPath
from typing import TYPE_CHECKING

from fsspec.utils import glob_translate
from obstore import exceptions
from obstore.store import S3Store

from towline.core.query.sources.config import StoreSettings
from towline.core.query.sources.files import File
from towline.core.query.sources.model import SourceError
from towline.core.query.sources.places import (
    MAX_FILES,
    PATTERN,
    TABLE_LOGS,
    Place,
    data_files,
    has_deleted_rows,
    table_roots,
    too_many_files,
)

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Credential

TIMEOUT_SECONDS = 15
"""For one request."""
RETRIES = 2
PIECE_BYTES = 8 * 1024**2
"""The most that one request fetches, so that a large object on a slow line keeps within the time limit."""


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The library's own messages hold the store's address and its reply."""
    try:
        yield
    except exceptions.PreconditionError:
        raise _changed() from None
    except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
        said = str(error)
        refusals = exceptions.PermissionDeniedError | exceptions.UnauthenticatedError
        if isinstance(error, refusals) or "403 Forbidden" in said or "401 Unauthorized" in said:
            raise SourceError(
                "The store refused its keys. They must be allowed to list the bucket and to get its objects.",
                code="source_refused",
            ) from None
        if isinstance(error, FileNotFoundError | exceptions.NotFoundError) or "404 Not Found" in said:
            raise SourceError("The store has no such bucket or object.") from None
        if isinstance(error, ValueError) or "400 Bad Request" in said or "redirect" in said.lower():
            raise SourceError(
                "The store did not accept the request. Check `url`, `s3.region` and the keys."
            ) from None
        raise SourceError(
            f"The store cannot be reached, failed, or took more than {TIMEOUT_SECONDS} seconds. Try again.",
            code="network_error",
        ) from None


def _changed() -> SourceError:
    return SourceError("An object was replaced while it was being read. Ask again.", code="source_changing")


class _Object(File):
    def __init__(self, name: str, store: S3Store, about: "ObjectMeta") -> None:
        if not about["e_tag"]:
            raise SourceError("The store gives its objects no ETag, so a change to one could not be seen.")
        self._store, self._key, self._tag = store, about["path"], about["e_tag"]
        super().__init__(name, about["size"], self._tag.strip('"'))

    def read(self, start: int, length: int) -> bytes:
        end = start + length
        return b"".join(self._get(at, min(at + PIECE_BYTES, end)) for at in range(start, end, PIECE_BYTES))

    def _get(self, start: int, end: int) -> bytes:
        with _plain_errors():
            try:
                found = self._store.get(self._key, options={"range": (start, end), "if_match": self._tag})
            except (FileNotFoundError, exceptions.NotFoundError):
                raise _changed() from None
            # Not every store honours the condition.
            if (found.meta["e_tag"] or "").strip('"') != self.version:
                raise _changed()
            return bytes(found.bytes())


def _credential(settings: StoreSettings) -> "S3Credential":
    for name in (settings.access_key_env, settings.secret_key_env):
        if not os.environ.get(name):
            raise SourceError(f"The store's keys are missing: set the environment variable {name}.")
    # The usual token belongs to the usual keys.
    usual = "AWS_SESSION_TOKEN" if settings.access_key_env == StoreSettings().access_key_env else ""
    return {
        "access_key_id": os.environ[settings.access_key_env],
        "secret_access_key": os.environ[settings.secret_key_env],
        "token": os.environ.get(settings.token_env or usual) or None,
        "expires_at": None,
    }


class StorePlace(Place):
    def __init__(self, url: str, settings: StoreSettings) -> None:
        bucket, _, self._key = url.removeprefix("s3://").partition("/")
        if not bucket or "@" in bucket:
            raise SourceError("Its URL must be s3://BUCKET/KEY. The keys go in environment variables.")
        endpoint = settings.endpoint or os.environ.get("AWS_ENDPOINT_URL")
        region = settings.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        credential = _credential(settings)
        self._found: list[File] = []
        self.address = f"{endpoint} {url}"
        with _plain_errors():
            self._store = S3Store(
                bucket,
                config={"region": region or "us-east-1", **({"endpoint": endpoint} if endpoint else {})},
                client_options={"allow_http": True, "timeout": timedelta(seconds=TIMEOUT_SECONDS)},
                retry_config={"max_retries": RETRIES, "retry_timeout": timedelta(seconds=TIMEOUT_SECONDS)},
                credential_provider=lambda: credential,
            )

    def look(self) -> dict[str, int]:
        self._found = self._objects()
        return {file.name: file.size for file in self._found}

    def files(self, *, growing: bool) -> list[File]:
        """A store shows an object only once it is whole."""
        return self._found

    def _objects(self) -> list[File]:
        parts = self._key.strip("/").split("/")
        folder = "/".join(takewhile(lambda part: not PATTERN.search(part), parts))
        pattern = self._key.removeprefix(folder).strip("/")
        with _plain_errors():
            if self._key and not pattern and not self._key.endswith("/"):
                with suppress(FileNotFoundError, exceptions.NotFoundError):
                    return [_Object(parts[-1], self._store, self._store.head(self._key))]
            below: dict[str, ObjectMeta] = {}
            logged: set[PurePath] = set()
            fits = re.compile(glob_translate(pattern or "**")).match
            for page in self._store.list(folder or None, chunk_size=1000):
                for about in page:
                    name = about["path"].removeprefix(folder).lstrip("/")
                    logged.update(_logged_tables([about]))
                    # An empty object is how a console shows a folder.
                    inside = [str(path) for path in PurePosixPath(name).parents if path.name]
                    if about["size"] and any(map(fits, [name, *inside])):
                        below[name] = about
                if len(below) > 2 * MAX_FILES:
                    raise too_many_files()
        if not below:
            raise SourceError("The bucket has no such object or folder, or nothing that fits the pattern.")
        names = data_files(below)
        roots = {PurePosixPath(folder), *table_roots(PurePosixPath(folder, name) for name in names)}
        above = roots.intersection(PurePosixPath(folder).parents)
        if roots & logged or any(map(self._has_a_table_log, above)):
            raise has_deleted_rows()
        return [_Object(name, self._store, below[name]) for name in names]

    def _has_a_table_log(self, root: PurePath) -> bool:
        try:
            with _plain_errors():
                pages = [
                    next(iter(self._store.list(str(root / log), chunk_size=1000)), []) for log in TABLE_LOGS
                ]
        except SourceError as error:
            # The keys may reach no further than the folder that the source names.
            if error.code != "source_refused":
                raise
            return False
        return any(_logged_tables(page) for page in pages)


def _logged_tables(objects: "Sequence[ObjectMeta]") -> set[PurePath]:
    """The folders of the tables whose logs these objects are part of."""
    paths = [PurePosixPath(about["path"]) for about in objects]
    return {
        path.parent.parent
        for path in paths
        if path.parent.name in TABLE_LOGS and path.name.endswith(TABLE_LOGS[path.parent.name])
    }
