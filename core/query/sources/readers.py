"""Which reader a source needs."""

import csv
import shutil
from collections.abc import Hashable
from pathlib import Path

from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.engine import Connection
from towline.core.query.sources.stage import RawColumn, Reader, Stage, stage_csv


class CsvReader(Reader):
    def __init__(self, settings: SourceConfig) -> None:
        super().__init__(settings)
        self.path = settings.path or Path()

    def version(self) -> Hashable:
        return hash(self.path.read_bytes())

    def stage(self, connection: Connection, folder: Path) -> Stage:
        with self.path.open(newline="") as file:
            names = next(csv.reader(file))
        stage_csv(connection, Path(shutil.copy(self.path, folder / "data.csv")), len(names), "skip = 1")
        return Stage([RawColumn(name) for name in names])


def reader_for(config: SourceConfig) -> Reader:
    return CsvReader(config)
