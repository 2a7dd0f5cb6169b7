"""Block Kit's shapes and limits. Like Slack, the check refuses unknown keys, nulls and empty text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from towline.adapters.sandbox.workspace import Json, SlackError

Surface = Literal["message", "home", "modal"]

MAX_BLOCKS = {"message": 50, "home": 100, "modal": 100}
MAX_MARKDOWN_CHARS = 12_000
MAX_TABLE_CHARS = 10_000
ONLY_IN_MESSAGES = {"markdown": 50, "table": 1, "data_visualization": 2}
"""How many of each a message may hold."""

Key = Annotated[str, Field(min_length=1, max_length=255)]
Url = Annotated[str, Field(pattern=r"^[a-z]+://\S+$", max_length=3000)]
Short = Annotated[str, Field(min_length=1, max_length=20)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _no_nulls(cls, given: Any) -> Any:
        if isinstance(given, dict) and None in given.values():
            raise ValueError("a field may not be null")
        return given


class Words(Strict):
    type: Literal["plain_text", "mrkdwn"]
    text: str = Field(min_length=1, max_length=3000)
    emoji: bool | None = None
    verbatim: bool | None = None

    @model_validator(mode="after")
    def _options_fit_the_type(self) -> Self:
        if (self.emoji if self.type == "mrkdwn" else self.verbatim) is not None:
            raise ValueError("emoji is for plain_text, and verbatim for mrkdwn")
        return self

    def __len__(self) -> int:
        return len(self.text)


class Plain(Words):
    type: Literal["plain_text"]


class Confirm(Strict):
    title: Plain = Field(max_length=100)
    text: Words = Field(max_length=300)
    confirm: Plain = Field(max_length=30)
    deny: Plain = Field(max_length=30)
    style: Literal["primary", "danger"] | None = None


class Option(Strict):
    text: Words = Field(max_length=75)
    value: str = Field(min_length=1, max_length=150)
    description: Words | None = Field(default=None, max_length=75)
    url: Url | None = None


class Control(Strict):
    action_id: Key | None = None
    confirm: Confirm | None = None
    focus_on_load: bool | None = None
    placeholder: Plain | None = Field(default=None, max_length=150)


class Button(Control):
    type: Literal["button"]
    text: Plain = Field(max_length=75)
    value: str | None = Field(default=None, min_length=1, max_length=2000)
    url: Url | None = None
    style: Literal["primary", "danger"] | None = None
    accessibility_label: str | None = Field(default=None, max_length=75)


class Choice(Control):
    type: Literal["overflow", "static_select", "multi_static_select", "radio_buttons", "checkboxes"]
    options: list[Option] = Field(min_length=1)
    initial_option: Option | None = None
    initial_options: list[Option] = []

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        most = {"overflow": 5, "radio_buttons": 10, "checkboxes": 10}.get(self.type, 100)
        if len(self.options) > most:
            raise ValueError(f"no more than {most} options allowed")
        if any(o is not None and o not in self.options for o in (self.initial_option, *self.initial_options)):
            raise ValueError("an initial option must be one of the options")
        return self


class TextInput(Control):
    type: Literal["plain_text_input"]
    initial_value: str | None = Field(default=None, max_length=3000)
    multiline: bool = False
    min_length: int = Field(default=0, ge=0, le=3000)
    max_length: int = Field(default=3000, ge=1, le=3000)


class NumberInput(Control):
    type: Literal["number_input"]
    is_decimal_allowed: bool
    initial_value: str | None = None
    min_value: str | None = None
    max_value: str | None = None


class Picture(Strict):
    type: Literal["image"]
    alt_text: str = Field(min_length=1, max_length=2000)
    image_url: Url | None = None
    slack_file: dict[Literal["id", "url"], str] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.image_url is None) == (self.slack_file is None):
            raise ValueError("an image needs either image_url or slack_file")
        return self


class Block(Strict):
    block_id: Key | None = None


class Section(Block):
    type: Literal["section"]
    text: Words | None = None
    fields: list[Annotated[Words, Field(max_length=2000)]] = Field(default=[], min_length=1, max_length=10)
    accessory: Annotated[Button | Choice | Picture, Field(discriminator="type")] | None = None
    expand: bool = False

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.text is None and not self.fields:
            raise ValueError("a section needs text or fields")
        return self


class Header(Block):
    type: Literal["header"]
    text: Plain = Field(max_length=150)


class Divider(Block):
    type: Literal["divider"]


class Context(Block):
    type: Literal["context"]
    elements: list[Annotated[Words | Picture, Field(discriminator="type")]] = Field(
        min_length=1, max_length=10
    )


class Actions(Block):
    type: Literal["actions"]
    elements: list[Annotated[Button | Choice, Field(discriminator="type")]] = Field(
        min_length=1, max_length=25
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _refuse_repeats("action_id", (element.action_id for element in self.elements))
        return self


class Image(Block, Picture):
    title: Plain | None = Field(default=None, max_length=2000)


class Input(Block):
    type: Literal["input"]
    label: Plain = Field(max_length=2000)
    element: TextInput | NumberInput | Choice = Field(discriminator="type")
    hint: Plain | None = Field(default=None, max_length=2000)
    optional: bool = False
    dispatch_action: bool = False


class Markdown(Block):
    type: Literal["markdown"]
    text: str = Field(min_length=1)


class TaskCard(Block):
    type: Literal["task_card"]
    task_id: str = Field(min_length=1)
    title: str = Field(min_length=1)
    status: Literal["pending", "in_progress", "complete", "error"] | None = None


class RichText(Block):
    type: Literal["rich_text"]
    elements: list[Json] = Field(min_length=1)

    @model_validator(mode="after")
    def _no_empty_text(self) -> Self:
        if any(node.get("type") == "text" and not node.get("text") for node in nodes(self.elements)):
            raise ValueError("text must be more than 0 characters")
        return self


class RawCell(Strict):
    type: Literal["raw_text", "raw_number"]
    text: str = Field(min_length=1)
    value: float | None = None


class Table(Block):
    type: Literal["table"]
    rows: list[Annotated[list[RawCell | RichText], Field(min_length=1, max_length=20)]] = Field(
        min_length=1, max_length=100
    )
    column_settings: list[Json | None] = Field(default=[], max_length=20)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if sum(len(node.get("text", "")) for node in nodes(self.model_dump()["rows"])) > MAX_TABLE_CHARS:
            raise ValueError(f"a table holds at most {MAX_TABLE_CHARS} characters")
        return self


class Point(Strict):
    label: Short
    value: float


class Series(Strict):
    name: Short
    data: list[Point]


class Axes(Strict):
    categories: list[Short] = Field(min_length=1, max_length=20)
    x_label: str = Field(default="", max_length=50)
    y_label: str = Field(default="", max_length=50)


class AxisChart(Strict):
    type: Literal["bar", "line", "area"]
    series: list[Series] = Field(min_length=1, max_length=12)
    axis_config: Axes

    @model_validator(mode="after")
    def _no_gaps(self) -> Self:
        _refuse_repeats("series", (series.name for series in self.series))
        _refuse_repeats("category", self.axis_config.categories)
        for series in self.series:
            if sorted(point.label for point in series.data) != sorted(self.axis_config.categories):
                raise ValueError(f"{series.name} needs exactly one point for each category")
        return self


class Segment(Point):
    value: float = Field(gt=0)


class PieChart(Strict):
    type: Literal["pie"]
    segments: list[Segment] = Field(min_length=1, max_length=12)


class Visualization(Block):
    type: Literal["data_visualization"]
    title: str = Field(min_length=1, max_length=50)
    chart: AxisChart | PieChart = Field(discriminator="type")


AnyBlock = Annotated[
    Section
    | Header
    | Divider
    | Context
    | Actions
    | Image
    | Input
    | Markdown
    | RichText
    | Table
    | TaskCard
    | Visualization,
    Field(discriminator="type"),
]
_BLOCKS = TypeAdapter(list[AnyBlock], config=ConfigDict(defer_build=True))


class View(Strict):
    type: Literal["home", "modal"]
    blocks: list[Json]
    title: Plain | None = Field(default=None, max_length=24)
    submit: Plain | None = Field(default=None, max_length=24)
    close: Plain | None = Field(default=None, max_length=24)
    callback_id: str = Field(default="", max_length=255)
    external_id: str = Field(default="", max_length=255)
    private_metadata: str = Field(default="", max_length=3000)
    clear_on_close: bool = False
    notify_on_close: bool = False

    @model_validator(mode="after")
    def _modal_is_whole(self) -> Self:
        if (self.type == "modal") != (self.title is not None):
            raise ValueError("a modal needs a title, and only a modal has one")
        if (
            self.type == "modal"
            and self.submit is None
            and any(b.get("type") == "input" for b in self.blocks)
        ):
            raise ValueError("a modal with an input block needs submit")
        return self


def nodes(tree: Any) -> Iterator[Json]:
    """Every object within some blocks, in reading order."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from nodes(branch)


def checked_blocks(blocks: Any, surface: Surface = "message") -> list[Json]:
    """The blocks as Slack stores them, each with a `block_id`. Raises `SlackError` if Slack would refuse."""
    code = "invalid_blocks" if surface == "message" else "invalid_arguments"
    try:
        parsed = _BLOCKS.validate_python(blocks)
        _refuse_repeats("block_id", (block.block_id for block in parsed))
    except ValueError as error:
        raise SlackError(code, *_problems(error, "blocks")) from None
    if len(parsed) > MAX_BLOCKS[surface]:
        raise SlackError(code, f"no more than {MAX_BLOCKS[surface]} blocks allowed")
    for kind, most in ONLY_IN_MESSAGES.items():
        if sum(block.type == kind for block in parsed) > (most if surface == "message" else 0):
            raise SlackError(code, f"too many {kind} blocks for a {surface}")
    if sum(len(block.text) for block in parsed if isinstance(block, Markdown)) > MAX_MARKDOWN_CHARS:
        raise SlackError("msg_blocks_too_long", f"no more than {MAX_MARKDOWN_CHARS} characters of markdown")
    return [{"block_id": f"auto{index}"} | block for index, block in enumerate(blocks)]


def checked_view(view: Any, surface: Surface) -> Json:
    try:
        if View.model_validate(view).type != surface:
            raise ValueError(f"the view's type must be {surface}")
    except ValueError as error:
        raise SlackError("invalid_arguments", *_problems(error, "view")) from None
    return {
        "callback_id": "",
        "private_metadata": "",
        **view,
        "blocks": checked_blocks(view["blocks"], surface),
    }


def _refuse_repeats(what: str, names: Iterable[str | None]) -> None:
    for name, times in Counter(names).items():
        if name is not None and times > 1:
            raise ValueError(f"{what} {name!r} already exists")


def _problems(error: ValueError, root: str) -> list[str]:
    if not isinstance(error, ValidationError):
        return [str(error)]
    return [
        f"{problem['msg']} [/{'/'.join(map(str, (root, *problem['loc'])))}]" for problem in error.errors()[:5]
    ]
