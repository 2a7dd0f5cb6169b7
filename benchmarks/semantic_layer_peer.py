"""Runs in the peers' environment: answers each line of bounds with boring-semantic-layer.

Its argument is a CSV file, or a database's URL, a table, and the columns to group by, to sum and to filter.
"""

import sys

import ibis
from boring_semantic_layer import to_semantic_table

place, *names = sys.argv[1:]
name, group, summed, chosen_by = names or ("sales", "region", "revenue", "units")
if names:
    # Ibis cannot ask Trino 434 for the session's schema, so it is told.
    schema = tuple(place.split("/")[3:]) if place.startswith("trino") else None
    table = ibis.connect(place).table(name, database=schema)
else:
    database = ibis.duckdb.connect()
    table = database.create_table(name, database.read_csv(place))
model = (
    to_semantic_table(table, name=name)
    .with_dimensions(**{group: lambda rows: rows[group]})
    .with_measures(total=lambda rows: rows[summed].sum())
)
for line in sys.stdin:
    low, high = map(int, line.split())
    answer = model.filter(ibis._[chosen_by].between(low, high)).group_by(group).aggregate("total").execute()
    print(answer.total.sum(), flush=True)
