import os
import shutil
import subprocess

import pytest

from tests.support.outside import ROOT, require
from tests.support.postgres import free_port


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"])
def test_the_typescript_package_compiles_and_passes_against_a_real_server(serve, tmp_path, real_home):
    require(shutil.which("npm"), "npm")
    rows = [f"{n},{('North', 'Süd 🚢')[n % 2]},{n}.01,{1 / (n + 13)!r}e-7" for n in range(-10, 50)]
    (tmp_path / "sales.csv").write_text("\n".join(["n,region,revenue,ratio", *rows]))
    towline = serve({"sources": {"sales": {"path": "sales.csv"}}})
    folder = shutil.copytree(
        ROOT / "typescript", tmp_path / "package", ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    environment = os.environ | {
        "HOME": real_home,
        "TOWLINE_URL": towline.url,
        "TOWLINE_TOKEN": towline.token("node"),
        "CLOSED_URL": f"http://127.0.0.1:{free_port()}",
    }
    for command in (
        "npm install --no-audit --no-fund",
        "npm run build",
        "node --test dist/test/package.test.js",
    ):
        done = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "pass 6" in done.stdout
