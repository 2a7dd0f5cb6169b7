import random
from concurrent.futures import ThreadPoolExecutor

from towline import DataTools
from towline.core.query.execution.statement import PARALLEL_FROM_ROWS


def test_floats_repeat_exactly_between_exact_sums_that_use_every_core(tmp_path):
    chance, exact = random.Random(1), [0, 0, 0]
    lines = ["shop,units,weight"]
    # Weights that cancel out leave only rounding errors, which any other order of adding would change.
    weights = [
        f"{chance.uniform(1, 9):.12f}e{chance.randrange(-20, 40)}" for _ in range(PARALLEL_FROM_ROWS // 3 * 3)
    ]
    for number, weight in enumerate([*weights, *(f"-{weight}" for weight in weights)]):
        lines.append(f"{number % 3},{number},{weight}")
        exact[number % 3] += number
    (tmp_path / "big.csv").write_text("\n".join(lines))
    config = {"sources": {"big": {"path": tmp_path / "big.csv"}}, "query": {"cached_answers": 0}}
    with DataTools(config=config) as tools, ThreadPoolExecutor(3) as pool:
        alone = tools.ask("sum weight by shop")
        assert alone["types"][1] == "float"
        questions = ["sum units by shop", "sum weight by shop"] * 20
        for answers in (list(map(tools.ask, questions)), list(pool.map(tools.ask, questions))):
            assert all(
                sorted(each["data"]["rows"]) == list(map(list, enumerate(exact))) for each in answers[::2]
            )
            assert {each["result_hash"] for each in answers[1::2]} == {alone["result_hash"]}
