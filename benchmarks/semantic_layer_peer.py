"""Runs in the peers' environment: answers each line of bounds with boring-semantic-layer."""

import sys

import ibis
from boring_semantic_layer import to_semantic_table

database = ibis.duckdb.connect()
table = database.create_table("sales", database.read_csv(sys.argv[1]))
model = (
    to_semantic_table(table, name="sales")
    .with_dimensions(region=lambda sales: sales.region)
    .with_measures(total=lambda sales: sales.revenue.sum())
)
for line in sys.stdin:
    low, high = map(int, line.split())
    answer = model.filter(ibis._.units.between(low, high)).group_by("region").aggregate("total").execute()
    print(answer.total.sum(), flush=True)
