"""The three tools in this process, with no server."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from towline.core.base.clock import Clock, system_clock
from towline.core.base.errors import CannotStart, describe, nearest
from towline.core.base.models import Input
from towline.core.query.config import Policy, QueryConfig
from towline.core.query.execution.engine import Engine
from towline.core.query.execution.guards import TimeLimit
from towline.core.query.execution.stored_result import Ran, StoredResult, not_stored
from towline.core.query.language import text
from towline.core.query.language.answers import QueryRejected, error
from towline.core.query.language.definitions import TOOLS, definitions
from towline.core.query.language.requests import malformed
from towline.core.query.language.spec import FetchResult, ListSources, QueryRequest, ReplayQuery
from towline.core.query.language.tokenizer import Unreadable
from towline.core.query.planning import contract
from towline.core.query.planning.policy import Grant, Principal
from towline.core.query.sources.config import SourceConfig

Json = dict[str, Any]
Request = Mapping[str, Any] | str | bytes
Source = str | os.PathLike[str] | Mapping[str, Any] | SourceConfig | Iterable[Mapping[str, Any]]
Asked = TypeVar("Asked", bound=Input)

MAX_STORED_BYTES = 32_000_000
"""The latest answers are kept up to this size in all, for `result` and `replay`."""

_OWN_POLICY = "this process"


class DataTools:
    """Governed queries for a model.

    >>> tools = DataTools({"sales": "sales.csv"})
    >>> tools.ask("sum revenue by region")["data"]

    A source is a path, a table like `[sources.<name>]` in the config, or a list of rows. `config` is a
    `towline.toml`, or a mapping of the same shape. `agent` selects one of its policies, and `policy` narrows
    further. Bad settings raise here; after that, every outcome is a dict with a `status`.
    """

    def __init__(
        self,
        sources: Mapping[str, Source] | None = None,
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        policy: Mapping[str, Any] | None = None,
        agent: str | None = None,
        clock: Clock = system_clock,
    ) -> None:
        self._config, rows = _configure(sources or {}, config, policy)
        contract.require(self._config.query.contract_hash)
        self._engine = Engine(self._config, TimeLimit(self._config.query.timeout_seconds))
        for name, given in rows.items():
            self._engine.warehouse.register(name, given)
        self._principal = Principal(agent or "", ("default", (agent or "default").lower(), _OWN_POLICY))
        self._clock = clock
        self._stored: OrderedDict[str, tuple[str, StoredResult]] = OrderedDict()
        """Each answer's replay hash and record, by its result id, oldest first."""
        self._stored_bytes = 0
        self._lock = threading.Lock()

    @staticmethod
    def anthropic_tools() -> list[Json]:
        """For `tools=` in Anthropic's Messages API."""
        return definitions("input_schema")

    @staticmethod
    def openai_tools(*, responses: bool = False) -> list[Json]:
        """For `tools=` in OpenAI's Chat Completions API, or with `responses` in its Responses API."""
        if responses:
            return [{"type": "function", **tool, "strict": False} for tool in definitions("parameters")]
        return [{"type": "function", "function": tool} for tool in definitions("parameters")]

    def call(self, name: str, arguments: Request | None = None) -> Json:
        """Answer a model's tool call. `arguments` is an object, or its JSON."""
        tools = {
            "listSources": self.list_sources,
            "queryData": self.query_data,
            "explainQuery": self.explain_query,
        }
        if name not in tools:
            return error(
                "unknown_tool", f"The tools are {', '.join(TOOLS)}.", nearest(str(name), TOOLS)
            ).model_dump()
        return tools[name](arguments or {})

    def list_sources(self, request: Request | None = None) -> Json:
        return _answer(
            ListSources, request or {}, lambda asked: self._engine.list_sources(*self._who(), asked)
        )

    def explain_query(self, request: Request) -> Json:
        return _answer(QueryRequest, request, lambda asked: self._engine.explain(*self._who(), asked))

    def query_data(self, request: Request) -> Json:
        return _answer(QueryRequest, request, self._run)

    def ask(self, question: str) -> Json:
        """Run a typed question, such as `sum revenue by region from sales`."""
        try:
            return self.query_data(text.parse(question))
        except Unreadable as unreadable:
            return QueryRejected(
                rejection_reason=unreadable.code, explanation=unreadable.message
            ).model_dump()

    def result(self, result_id: str) -> Json:
        """An earlier answer with all of its rows."""
        return _answer(FetchResult, {"result_id": result_id}, self._result)

    def replay(self, replay_hash: str) -> Json:
        """Run an earlier answer again: `match`, `data_changed` or `mismatch`."""
        return _answer(ReplayQuery, {"hash": replay_hash}, self._replay)

    def not_carried_over(self) -> list[str]:
        """What the config's Ossie files define that Towline cannot use, and why."""
        return self._config.not_carried_over()

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _who(self) -> tuple[Principal, int]:
        return self._principal, self._clock()

    def _run(self, request: QueryRequest) -> BaseModel:
        ran = self._engine.run(*self._who(), request)
        if not isinstance(ran, Ran):
            return ran
        with self._lock:
            if ran.shown.result_id not in self._stored:
                self._stored[ran.shown.result_id] = ran.shown.replay_hash, ran.stored
                self._stored_bytes += len(ran.stored.answer)
            self._stored.move_to_end(ran.shown.result_id)
            while self._stored_bytes > MAX_STORED_BYTES and len(self._stored) > 1:
                _, (_, oldest) = self._stored.popitem(last=False)
                self._stored_bytes -= len(oldest.answer)
        return ran.shown

    def _result(self, asked: FetchResult) -> BaseModel:
        if (found := self._stored.get(asked.result_id)) is None:
            return not_stored("such result")
        return found[1].open(Grant(self._config, self._principal))[0]

    def _replay(self, asked: ReplayQuery) -> BaseModel:
        with self._lock:
            found = [stored for digest, stored in self._stored.values() if digest.startswith(asked.hash)]
        return (
            self._engine.replay(*self._who(), found[0])
            if len(found) == 1
            else not_stored("answer with that hash")
        )


def _answer(model: type[Asked], request: Request, work: Callable[[Asked], BaseModel]) -> Json:
    try:
        # By way of JSON, so that a request means here exactly what it would mean to a server.
        asked = model.model_validate_json(request if isinstance(request, str | bytes) else to_json(request))
    except ValidationError as invalid:
        return malformed(invalid).model_dump()
    except ValueError:
        return QueryRejected(
            rejection_reason="invalid_spec", explanation="The request is not JSON."
        ).model_dump()
    return work(asked).model_dump()


def _configure(
    sources: Mapping[str, Source],
    config: str | os.PathLike[str] | Mapping[str, Any] | None,
    policy: Mapping[str, Any] | None,
) -> tuple[QueryConfig, dict[str, Iterable[Mapping[str, Any]]]]:
    if isinstance(config, str | os.PathLike):
        from towline.core.config_file import read_config

        document = dict(read_config(Path(config))[QueryConfig])
    else:
        document = dict(config or {})
    files, rows = dict(document.get("sources", {})), {}
    for name, source in sources.items():
        if isinstance(source, str | os.PathLike):
            files[name] = {"path": source}
        elif isinstance(source, Mapping | SourceConfig):
            files[name] = source
        else:
            rows[name] = source
    try:
        checked = QueryConfig.model_validate(
            document | {"sources": files}, context={"folder": Path.cwd(), "other_sources": list(rows)}
        )
        if policy is not None:
            own = Policy.model_validate(policy)
            own.check_sources("policy", [*files, *rows])
            checked = checked.model_copy(update={"policy": checked.policy | {_OWN_POLICY: own}})
    except ValidationError as invalid:
        raise CannotStart(describe(invalid)) from None
    except ValueError as invalid:
        raise CannotStart(str(invalid)) from None
    return checked, rows
