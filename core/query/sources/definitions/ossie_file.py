"""The parts of an Apache Ossie file that Towline reads."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from towline.core.base.errors import describe

MAX_FILE_BYTES = 10_000_000


class _Spelling(BaseModel):
    dialect: str = "ANSI_SQL"
    expression: str


class _Expression(BaseModel):
    dialects: list[_Spelling]


class _Context(BaseModel):
    synonyms: list[str] = []


class Named(BaseModel):
    name: str
    description: str | None = None
    ai_context: _Context | str | None = None

    @property
    def synonyms(self) -> list[str]:
        return self.ai_context.synonyms if isinstance(self.ai_context, _Context) else []


class Defined(Named):
    """A field or a metric."""

    expression: _Expression

    @property
    def spellings(self) -> dict[str, str]:
        return {each.dialect.upper(): each.expression for each in self.expression.dialects}


class Dataset(Named):
    source: str
    primary_key: list[str] | None = None
    fields: list[Defined] | None = None


class Relationship(Named):
    origin: str = Field(alias="from")
    to: str
    from_columns: list[str]
    to_columns: list[str]


class Model(BaseModel):
    datasets: list[Dataset]
    relationships: list[Relationship] | None = None
    metrics: list[Defined] | None = None


def read_models(path: Path) -> list[Model]:
    """Raises `ValueError`. The file may be YAML or JSON."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        # Every value is read as text, so that a column called `no` or `2026` stays a name.
        document = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict) or not document.keys() & {"semantic_model", "datasets"}:
        raise ValueError(f"{path} is not an Ossie semantic model: it has no `semantic_model` or `datasets`")
    if not str(document.get("version", "0")).startswith("0"):
        raise ValueError(f"{path} is of Ossie {document['version']}, and Towline reads the versions before 1")
    models: Any = document.get("semantic_model", document)
    try:
        return [Model.model_validate(model) for model in (models if isinstance(models, list) else [models])]
    except ValidationError as error:
        raise ValueError(f"{path}: {describe(error)}") from None


class _TextLoader(yaml.SafeLoader):
    pass


for _kind in ("bool", "int", "float", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: node.value)
