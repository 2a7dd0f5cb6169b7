from datetime import UTC, datetime

import pytest

from towline.core.base.clock import to_micros
from towline.core.data_tools import DataTools

SALES = """\
day,region,product,units,revenue,margin,rep
2026-01-05,north,anchor,10,100.10,10.00,ana
2026-01-20,south,rope,5,50.05,7.50,ben
2026-02-03,north,rope,20,200.20,31.00,ana
2026-02-14,west,anchor,1,10.01,0.25,cy
2026-02-28,south,buoy,8,80.08,4.00,
2026-04-01,north,buoy,12,120.12,9.00,ben
2026-04-10,west,rope,30,300.30,66.00,cy
2026-04-15,south,anchor,2,20.02,1.00,ana
"""
NOW = datetime(2026, 4, 15, 12, tzinfo=UTC)
BY_REGION = {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}


def query(**spec):
    return {"version": "1", "kind": "query", "spec": spec}


def computation(name, *args, **spec):
    module, function = name.split(".")
    return {
        "kind": "computation",
        "spec": {"module": module, "function": function, "args": list(args), **spec},
    }


def where(column, op, value=None):
    return {"conditions": [{"column": column, "op": op, "value": value}]}


def rows(answer):
    assert answer["status"] == "ok", answer
    return answer["data"]["rows"]


@pytest.fixture
def sales(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text(SALES)
    return path


@pytest.fixture
def open_tools(tmp_path):
    """`open_tools(name="csv text", ..., config={...})`, at a standing time."""
    opened = []

    def open_tools(config=None, policy=None, agent=None, clock=lambda: to_micros(NOW), **sources):
        for name, source in sources.items():
            if isinstance(source, str):
                sources[name] = tmp_path / f"{name}.csv"
                sources[name].write_text(source)
        opened.append(DataTools(sources, config=config, policy=policy, agent=agent, clock=clock))
        return opened[-1]

    yield open_tools
    for tools in opened:
        tools.close()


@pytest.fixture
def tools(open_tools, sales):
    return open_tools(sales=sales)
