"""The datasets, relationships and metrics of an Apache Ossie model, as sources, joins and named metrics."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from towline.core.query.language.limits import MAX_JOIN_DEPTH
from towline.core.query.sources.config import OssieFile
from towline.core.query.sources.databases.connect import engine_of
from towline.core.query.sources.definitions import sql
from towline.core.query.sources.definitions.ossie_file import (
    Dataset,
    Defined,
    Model,
    Relationship,
    read_models,
)
from towline.core.query.sources.definitions.sql import Node, NotCarried

MAX_CHARS = 500
"""Of a named metric's formula, and of its description."""

Json = dict[str, Any]


@dataclass
class Definitions:
    """Tables of the config, and a sentence for each thing that has no place in them."""

    sources: dict[str, Json] = field(default_factory=dict)
    joins: dict[str, dict[str, Json]] = field(default_factory=dict)
    metrics: dict[str, dict[str, Json]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def translate(file: OssieFile, placed: Collection[str]) -> Definitions:
    """`placed` are the sources whose path or URL the config gives. Raises `ValueError`."""
    made = Definitions()
    for model in read_models(file.path):
        _Model(model, file, placed, made).translate()
    return made


class _Columns:
    """What the names in one dataset stand for. A name is the same in any case."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.fields: dict[str, Node | NotCarried] = {}
        self.stored: set[str] = set()
        for each in dataset.fields or ():
            try:
                tree = self.fields[each.name.lower()] = sql.parse(each.spellings)
            except NotCarried as why:
                self.fields[each.name.lower()] = NotCarried(f"it uses {each.name}, and {why}")
            else:
                self.stored.update(column.name.lower() for column in tree.find_all(exp.Column))

    def has(self, name: str) -> bool:
        return name.lower() in self.fields or name.lower() in self.stored

    def meaning(self, name: str) -> Node:
        """In stored columns. The format means a field by a name, but dbt's converter means a column."""
        tree = self.fields.get(name.lower(), exp.column(name))
        if isinstance(tree, NotCarried):
            raise tree
        if name.lower() in self.stored and not (isinstance(tree, exp.Column) and _same(tree.name, name)):
            raise NotCarried(
                f"{name} is both a column of {self.dataset.name} and a field that differs from it"
            )
        tree = exp.paren(tree)
        # A field such as `1` has no column to say whose it is.
        tree.meta["dataset"] = self.dataset.name
        for column in tree.find_all(exp.Column):
            if column.table and not _same(column.table, self.dataset.name):
                raise NotCarried(f"the field {name} uses another table")
            column.set("table", exp.to_identifier(self.dataset.name))
        return tree

    def column(self, name: str) -> str:
        if not isinstance(tree := self.meaning(name).unnest(), exp.Column):
            raise NotCarried(f"{name} is computed")
        return tree.name

    def is_key(self, name: str) -> bool:
        with suppress(NotCarried):
            return self.has(name) and [self.column(name)] == self.dataset.primary_key
        return False


def _same(name: str, other: str) -> bool:
    return name.lower() == other.lower()


def _is_a_namesake(dataset: Dataset, names: tuple[str, ...], kept: int) -> bool:
    """Whether its table's name differs from `names`, but only before their last `kept` parts."""
    with suppress(NotCarried):
        its, other = ([part.lower() for part in each] for each in (sql.table_names(dataset.source), names))
        return len(its) == len(other) and its != other and its[-kept:] == other[-kept:]
    return False


class _Model:
    def __init__(self, model: Model, file: OssieFile, placed: Collection[str], made: Definitions) -> None:
        self._model, self._file, self._placed, self._made = model, file, placed, made
        self._columns = {dataset.name.lower(): _Columns(dataset) for dataset in model.datasets}

    def translate(self) -> None:
        for dataset in self._model.datasets:
            if dataset.name in self._made.sources:
                raise ValueError(f"two datasets are called {dataset.name!r}")
            with self._carrying(f"Dataset {dataset.name}"):
                self._made.sources[dataset.name] = self._source(dataset)
        relationships = self._model.relationships or []
        pairs = Counter((each.origin, each.to) for each in relationships)
        for each in relationships:
            with self._carrying(f"Relationship {each.name}"):
                self._add_join(each, is_only=pairs[each.origin, each.to] == 1)
        for metric in self._model.metrics or ():
            with self._carrying(f"Metric {metric.name}"):
                self._add_metric(metric)

    @contextmanager
    def _carrying(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotCarried as why:
            self._made.left_out.append(f"{what}: {why}.")

    def _carried(self, name: str) -> _Columns:
        if (found := self._columns.get(name.lower())) is None:
            raise NotCarried(f"there is no dataset {name}")
        if found.dataset.name not in self._made.sources:
            raise NotCarried(f"it needs the dataset {found.dataset.name}")
        return found

    def _source(self, dataset: Dataset) -> Json:
        source = {} if dataset.name in self._placed else self._place(dataset)
        meant: dict[str, set[str]] = {}
        for each in dataset.fields or ():
            with self._carrying(f"Field {dataset.name}.{each.name}"):
                if not isinstance(column := sql.parse(each.spellings), exp.Column):
                    raise NotCarried("it is computed, so only the model's metrics can use it")
                if not _same(column.name, each.name):
                    self._columns[dataset.name.lower()].meaning(each.name)
                for name in (each.name, *each.synonyms):
                    meant.setdefault(name, set()).add(column.name)
        synonyms = {name: min(columns) for name, columns in meant.items() if len(columns) == 1}
        synonyms = {name: column for name, column in synonyms.items() if name != column}
        return source | {"description": dataset.description or "", "synonyms": synonyms}

    def _place(self, dataset: Dataset) -> Json:
        if self._file.url is None and self._file.url_env is None:
            raise NotCarried(f"neither `url_env` nor [sources.{dataset.name}] says where it is")
        names, url = sql.table_names(dataset.source), self._file.address or ""
        # Only Trino reaches several databases by one URL, and SQLite has no schemas.
        kept = 3 if engine_of(url) == "trino" else 1 if url.startswith("sqlite:") else 2
        for earlier in self._model.datasets[: self._model.datasets.index(dataset)]:
            if _is_a_namesake(earlier, names, kept):
                raise NotCarried(
                    f"through one URL it would be the table of {earlier.name}. "
                    f"Give it a URL and a table in [sources.{dataset.name}]"
                )
        return {"url": self._file.url, "url_env": self._file.url_env, "table": ".".join(names[-kept:])}

    def _add_join(self, relationship: Relationship, *, is_only: bool) -> None:
        origin, target = self._carried(relationship.origin), self._carried(relationship.to)
        lefts, rights = relationship.from_columns, relationship.to_columns
        if not lefts or len(lefts) != len(rights):
            raise NotCarried("its columns do not pair up")
        on = {origin.column(left): target.column(right) for left, right in zip(lefts, rights, strict=True)}
        name = target.dataset.name if is_only else relationship.name
        self._made.joins.setdefault(origin.dataset.name, {})[name] = {"to": target.dataset.name, "on": on}

    def _add_metric(self, metric: Defined) -> None:
        tree = sql.parse(metric.spellings)
        top, *divisor = sql.split_ratio(self._in_columns(tree))
        (_, first), *rest = sql.split_sum(top)
        first, *factors = sql.split_product(first)
        parts = [("times", factor) for factor in factors]
        parts += [("plus" if sign > 0 else "minus", node) for sign, node in rest]
        home, (definition, *others) = self._of_one_dataset([first, *(node for _, node in parts), *divisor])
        metrics = self._made.metrics.setdefault(home, {})
        if metric.name in metrics:
            raise NotCarried(f"{home} has a metric of that name already")

        def add_part(ending: str, part: Json, description: str) -> str:
            name = f"{metric.name}_{ending}"
            while name in metrics or any(_same(name, each.name) for each in self._model.metrics or ()):
                name += "_2"
            metrics[name] = part | {"description": description[:MAX_CHARS]}
            return name

        if divisor:
            definition["divide_by"] = add_part("divisor", others.pop(), f"What {metric.name} is divided by.")
        for number, ((key, _), part) in enumerate(zip(parts, others, strict=True), 2):
            name = add_part(f"part_{number}", part, f"A part of {metric.name}.")
            definition.setdefault(key, []).append(name)
        about = {"description": (metric.description or "")[:MAX_CHARS], "synonyms": metric.synonyms}
        metrics[metric.name] = definition | about

    def _of_one_dataset(self, aggregates: list[Node]) -> tuple[str, list[Json]]:
        """The dataset whose rows they all aggregate, and each as the keys of a named metric."""
        found = [self._aggregate(each) for each in aggregates]
        homes = {home for home, _ in found if home}
        if len(homes) > 1:
            raise NotCarried("it combines figures of two datasets, and a metric is of one source's rows")
        if not homes and len(self._columns) > 1:
            raise NotCarried("it does not say which dataset it counts")
        return self._carried(min(homes or self._columns)).dataset.name, [keys for _, keys in found]

    def _in_columns(self, tree: Node) -> Node:
        """With each name replaced by the stored columns that it stands for, each under its dataset's name."""
        if tree.find(exp.Select, exp.Window):
            raise NotCarried("it has a subquery or a window")
        named = {column.table.lower() for column in tree.find_all(exp.Column) if column.table}
        bare = [column.name for column in tree.find_all(exp.Column) if not column.table]
        named = named or {key for key, columns in self._columns.items() if all(map(columns.has, bare))}
        tree = exp.paren(tree)
        for column in list(tree.find_all(exp.Column)):
            owner, name = (column.table, column.name) if column.table else self._owner(column.name, named)
            columns = self._carried(owner)
            meaning = (
                exp.column(exp.Star(), columns.dataset.name) if column.is_star else columns.meaning(name)
            )
            meaning.meta["in_a_dbt_filter"] = name != column.name
            column.replace(meaning)
        return tree

    def _owner(self, name: str, named: set[str]) -> tuple[str, str]:
        """The dataset of a name that does not give it. The rest of the metric suggests `named`."""
        owners = {key for key, columns in self._columns.items() if columns.has(name)}
        entity, _, rest = name.partition("__")
        if rest and not owners:
            # dbt's filters write a dimension after the entity that is its dataset's key.
            name = rest
            owners = {key for key, each in self._columns.items() if each.is_key(entity) and each.has(rest)}
        else:
            owners = owners & named or owners or named or set(self._columns)
        if len(owners) != 1:
            raise NotCarried(f"it does not say which dataset has {name}")
        return owners.pop(), name

    def _aggregate(self, tree: Node) -> tuple[str | None, Json]:
        """The dataset whose rows are aggregated, which is the one that is joined to all the others used."""
        used = {column.table for column in tree.find_all(exp.Column)}
        used |= {node.meta["dataset"] for node in tree.walk() if "dataset" in node.meta}
        used |= self._counted(tree, used)
        routes = {name: self._routes(name) for name in sorted(used)}
        homes = [
            name for name in routes if all(len(routes[name].get(other, [])) == 1 for other in used - {name})
        ]
        if used and len(homes) != 1:
            raise NotCarried(f"there is not exactly one way to join {' and '.join(sorted(used))}")
        home = homes[0] if homes else None

        def name_of(column: exp.Column) -> str:
            path = [] if home is None or column.table == home else routes[home][column.table][0]
            return ".".join([*path, column.name])

        definition = sql.Translator(name_of).metric(tree)
        stored = {column.table for column in tree.find_all(exp.Column) if not column.is_star}
        if home and stored and home not in stored:
            # A formula of joined fields alone would count each joined row once, so it also names a key.
            key = min(self._made.joins[home][routes[home][min(stored)][0][0]]["on"])
            definition = sql.for_each_row(definition, key)
        if len(definition.get("expression", "")) > MAX_CHARS:
            raise NotCarried(f"its formula would be longer than {MAX_CHARS} characters")
        return home, definition

    def _counted(self, tree: Node, used: set[str]) -> set[str]:
        """dbt counts a dataset's rows as `SUM(1)`, and gives that dataset a field which is 1.

        Its filters may name the fields of any dataset that the counted one is joined to.
        """
        names = [node for node in tree.walk() if "in_a_dbt_filter" in node.meta]
        if not tree.find(exp.Sum) or not all(name.meta["in_a_dbt_filter"] for name in names):
            return set()
        one = exp.convert(1)
        owners = {each.dataset.name for each in self._columns.values() if one in each.fields.values()}
        owners = {name for name in owners if used <= self._routes(name).keys()}
        if len(owners) > 1:
            raise NotCarried("it does not say which dataset it counts")
        return owners

    def _routes(self, start: str) -> dict[str, list[list[str]]]:
        """For each source that joins lead to, the names of the joins on each of the shortest ways."""
        routes: dict[str, list[list[str]]] = {start: [[]]}
        reached = dict(routes)
        for _ in range(MAX_JOIN_DEPTH):
            further: dict[str, list[list[str]]] = {}
            for source, paths in reached.items():
                for name, join in self._made.joins.get(source, {}).items():
                    if join["to"] not in routes:
                        further.setdefault(join["to"], []).extend([*path, name] for path in paths[:2])
            routes, reached = routes | further, further
        return routes
