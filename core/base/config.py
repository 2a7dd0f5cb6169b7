"""`towline.toml`. Each area declares the top-level keys it reads as a `ConfigPart`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from towline.core.base.errors import CannotStart, describe, did_you_mean, nearest


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder") from None


ConfigPath = Annotated[Path, AfterValidator(_beside_the_config)]


class Section(BaseModel):
    """A table of the config. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class ConfigPart(Section):
    """The top-level keys of one area, as fields with defaults."""


Part = TypeVar("Part", bound=ConfigPart)


class Config:
    """A whole, checked config. `config[SomePart]` gives one area's share."""

    def __init__(self, parts: Sequence[type[ConfigPart]], document: Mapping[str, Any], path: Path) -> None:
        known = [key for part in parts for key in part.model_fields]
        for key in document:
            if key not in known:
                raise CannotStart(f"{path}: unknown section [{key}].{did_you_mean(nearest(key, known))}")
        self._parts: dict[type[ConfigPart], ConfigPart] = {}
        for part in parts:
            its_keys = {key: document[key] for key in part.model_fields if key in document}
            try:
                self._parts[part] = part.model_validate(its_keys, context={"folder": path.absolute().parent})
            except ValidationError as error:
                raise CannotStart(f"{path}: {describe(error)}") from None

    def __getitem__(self, part: type[Part]) -> Part:
        return cast(Part, self._parts[part])
