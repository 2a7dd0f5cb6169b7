"""Parquet, whose columns come typed."""

import shutil
from pathlib import Path

import duckdb

from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.files import FileReader
from towline.core.query.sources.model import FieldType, SourceError
from towline.core.query.sources.stage import RawColumn, Stage, check_width


def _read(sql_type: str, column: str) -> tuple[FieldType, str]:
    """A column's type, and its cells as text that loses nothing."""
    if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP", "UNION")):
        return "text", f"to_json({column})::VARCHAR"
    if sql_type == "BLOB":
        return "text", f"lower(hex({column}))"
    if sql_type.startswith("TIMESTAMP"):
        return "timestamp", f"{column}::VARCHAR"
    if sql_type.startswith("DECIMAL"):
        return "decimal", f"{column}::VARCHAR"
    if sql_type.endswith(("INT", "INTEGER")):
        return "integer", f"{column}::VARCHAR"
    others: dict[str, FieldType] = {"FLOAT": "float", "DOUBLE": "float", "DATE": "date", "BOOLEAN": "boolean"}
    return others.get(sql_type, "text"), f"{column}::VARCHAR"


class ParquetReader(FileReader):
    def stage(self, connection: Connection, folder: Path) -> Stage:
        copy = shutil.copyfile(self.path, folder / "data.parquet")
        scan = f"read_parquet({literal(copy)}, hive_partitioning = false)"
        try:
            described = connection.execute(f"DESCRIBE FROM {scan}").fetchall()
            check_width(len(described))
            read = [_read(row[1], f"#{position}") for position, row in enumerate(described, 1)]
            cells = ", ".join(f"{sql} AS c{index}" for index, (_, sql) in enumerate(read))
            connection.execute(f"CREATE TEMP TABLE raw AS SELECT {cells} FROM {scan}")
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.NotImplementedException):
            raise SourceError(
                "The file is not Parquet, or is damaged. Write it again, or set `format`."
            ) from None
        return Stage([RawColumn(row[0], kind, ".") for row, (kind, _) in zip(described, read, strict=True)])
