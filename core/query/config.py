"""Sources, named metrics, joins, policies and the engine's settings."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from towline.core.base.config import ConfigPart, ConfigPath, Section
from towline.core.base.errors import did_you_mean, nearest
from towline.core.query.language.formulas import read_formula
from towline.core.query.language.periods import zone_named
from towline.core.query.language.spec import Aggregation, Percent, QueryFilter
from towline.core.query.sources.built_in import BUILT_IN
from towline.core.query.sources.config import OssieFile, SourceConfig

if TYPE_CHECKING:
    from towline.core.query.sources.definitions.ossie import Definitions

_POLICY_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,31}|user:[UW][A-Z0-9]+|channel:[CGD][A-Z0-9]+")


def _filter_table(value: Any) -> Any:
    return {"conditions": value} if isinstance(value, list) else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _known_zone(name: str) -> str:
    if (zone := zone_named(name)) is None:
        raise ValueError("not a known time zone; use a name such as Europe/Oslo")
    return zone


def _check_sources(where: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{where}: there is no source {name!r}.{did_you_mean(nearest(name, known))}")


Filter = Annotated[QueryFilter, BeforeValidator(_filter_table)]
Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
ZoneName = Annotated[str, Field(max_length=100), AfterValidator(_known_zone)]


class Policy(Section):
    """What a caller may use. A key that is left out allows everything; an empty list allows nothing."""

    allowed_sources: tuple[str, ...] | None = None
    allowed_fields: dict[str, tuple[str, ...]] = Field(default={})
    """By source, the exact names of its fields."""
    allowed_functions: tuple[str, ...] | None = None
    """Names such as `finance.npv`, or patterns such as `stats.*`."""
    row_filters: dict[str, Filter] = Field(default={})
    """By source, the conditions that a row must meet to be seen."""

    @field_validator("row_filters")
    @classmethod
    def _each_filters_something(cls, filters: dict[str, QueryFilter]) -> dict[str, QueryFilter]:
        if not all(rule.conditions or rule.time_filter for rule in filters.values()):
            raise ValueError("a row filter needs a condition; to hide a source, use allowed_sources")
        return filters

    def check_sources(self, where: str, known: list[str]) -> None:
        """A misspelt source would leave the real one unrestricted."""
        _check_sources(where, [*self.allowed_fields, *self.row_filters], known)


class NamedMetric(Section):
    aggregation: Aggregation
    field: str | None = None
    expression: str | None = Field(default=None, max_length=500)
    """A formula of a row's fields, such as `price * (1 - discount)`."""
    percentile: Percent | None = None
    filter: Filter | None = None
    times: Names = ()
    """Other named metrics of the source, which multiply this one before anything is added."""
    plus: Names = ()
    minus: Names = ()
    """Other named metrics of the source, which are added to this one or taken from it."""
    divide_by: str | None = None
    """Another named metric of the source, which makes this one a ratio. It divides last."""
    description: str = Field(default="", max_length=500)
    synonyms: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[str, ...]:
        """The other named metrics that it is made of."""
        return (*self.times, *self.plus, *self.minus, *([self.divide_by] if self.divide_by else []))

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = (self.field is not None) + (self.expression is not None)
        if given > 1 or (not given and self.aggregation != "count"):
            raise ValueError("give one of field and expression")
        if (self.aggregation == "percentile") != (self.percentile is not None):
            raise ValueError('percentile goes with aggregation = "percentile"')
        if self.expression is not None:
            read_formula(self.expression)
        return self


class Join(Section):
    """Leads from each row of a source to at most one row of another."""

    to: str
    on: dict[str, str] = Field(min_length=1)
    """Each field of this source, with the field of `to` that it equals."""


class ModelSettings(Section):
    """The model that writes a spec for a question which Towline cannot read by itself."""

    provider: Literal["anthropic", "openai"]
    """Whose API it speaks."""
    name: str = Field(min_length=1, max_length=200)
    url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    """The API's base, such as `https://api.openai.com/v1`."""
    key_env: str | None = None
    """The variable that holds the key. By default ANTHROPIC_API_KEY or OPENAI_API_KEY."""
    max_calls: int = Field(default=5, ge=1, le=20)
    """For one question."""
    timeout_seconds: float = Field(default=60, gt=0, le=600)
    """For one call."""


class EngineSettings(Section):
    time_zone: ZoneName = "UTC"
    """For a spec that names none."""
    timeout_seconds: float = Field(default=30, gt=0, le=3_600)
    memory_mb: int = Field(default=2_048, ge=16, le=2**24)
    max_fetched_rows: int = Field(default=1_000_000, ge=1, le=100_000_000)
    """The most rows or groups that one statement may bring from a database."""
    cached_answers: int = Field(default=256, ge=0, le=100_000)
    cache_folder: ConfigPath | None = None
    """Where large tables are kept between runs. By default, `~/.cache/towline`."""
    cache_mb: int = Field(default=10_240, ge=0, le=2**30)
    """The most that they may take there. With 0, none is kept."""
    contract_hash: str | None = None
    """Refuse to start on any other contract."""
    model: ModelSettings | None = None


class _OssieFiles(Section):
    ossie: dict[str, OssieFile]


def _translated(files: dict[str, OssieFile], sources: Any) -> "Iterator[Definitions]":
    """`sources` is that table of the config, which may not have been checked yet."""
    placed = [
        name
        for name, source in (sources.items() if isinstance(sources, dict) else ())
        if not isinstance(source, dict) or source.keys() & {"path", "url", "url_env"}
    ]
    for file in files.values():
        from towline.core.query.sources.definitions.ossie import translate

        yield translate(file, placed)


def _merged(under: Any, over: Any, depth: int = 3) -> Any:
    """Down to a source's settings, its joins and its metrics, each of which is replaced whole."""
    if not depth or not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {key: _merged(under.get(key), value, depth - 1) for key, value in over.items()}


class QueryConfig(ConfigPart):
    sources: dict[str, SourceConfig] = Field(default={})
    metrics: dict[str, dict[str, NamedMetric]] = Field(default={})
    """By source, then by name."""
    joins: dict[str, dict[str, Join]] = Field(default={})
    """By source, then by name."""
    policy: dict[str, Policy] = Field(default={})
    """By `default`, an agent's name, `user:<Slack id>` or `channel:<Slack id>`."""
    query: EngineSettings = EngineSettings()
    ossie: dict[str, OssieFile] = Field(default={})
    """Files that define more sources, joins and metrics."""

    def not_carried_over(self) -> list[str]:
        """What the Ossie files define that has no place here, and why."""
        return [line for made in _translated(self.ossie, self.sources) for line in made.left_out]

    @model_validator(mode="before")
    @classmethod
    def _with_ossie_files(cls, given: Any, info: ValidationInfo) -> Any:
        """What the config itself says of a source, a join or a metric comes first."""
        if not isinstance(given, dict) or not given.get("ossie"):
            return given
        files = _OssieFiles.model_validate({"ossie": given["ossie"]}, context=info.context).ossie
        added: dict[str, Any] = {"sources": {}, "joins": {}, "metrics": {}}
        for made in _translated(files, given.get("sources", {})):
            if twice := added["sources"].keys() & made.sources.keys():
                raise ValueError(f"ossie: two datasets are called {min(twice)!r}")
            added = _merged(added, {"sources": made.sources, "joins": made.joins, "metrics": made.metrics})
        return _merged(added, given)

    @field_validator("policy")
    @classmethod
    def _each_can_apply(cls, policies: dict[str, Policy]) -> dict[str, Policy]:
        for name in policies:
            if not _POLICY_NAME.fullmatch(name):
                raise ValueError(
                    f"{name!r} would apply to no one. Use default, an agent's name in lower case, "
                    '"user:U012AB" or "channel:C012AB"'
                )
        return policies

    @model_validator(mode="after")
    def _names_exist(self, info: ValidationInfo) -> Self:
        known = [*self.sources, *BUILT_IN, *(info.context or {}).get("other_sources", ())]
        _check_sources("metrics", self.metrics, known)
        for name, policy in self.policy.items():
            policy.check_sources(f"policy.{name}", known)
        for source, joins in self.joins.items():
            _check_sources(f"joins.{source}", [source, *(join.to for join in joins.values())], known)
        for source, metrics in self.metrics.items():
            for name, metric in metrics.items():
                if any(part not in metrics or metrics[part].parts for part in metric.parts):
                    raise ValueError(
                        f"metrics.{source}.{name}: times, plus, minus and divide_by must name other metrics "
                        f"of {source}, which have none of those keys themselves"
                    )
        return self
