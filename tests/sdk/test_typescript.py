import json
import os
import shutil
import subprocess

import pytest

from tests.support.outside import ROOT, require
from tests.support.postgres import free_port


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"])
def test_the_packed_package_works_in_another_project_against_a_real_server(serve, tmp_path, real_home):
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

    def run(command, cwd):
        done = subprocess.run(command.split(), cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("npm install --no-audit --no-fund", folder)
    archive = run("npm pack --silent", folder).split()[-1]
    project = shutil.copytree(folder / "test", tmp_path / "project")
    tools = json.loads((folder / "package.json").read_text())["devDependencies"]
    (project / "package.json").write_text(json.dumps({"type": "module", "devDependencies": tools}))
    run(f"npm install --no-audit --no-fund ../package/{archive}", project)
    run(
        "npm exec --no -- tsc --strict --skipLibCheck --module nodenext --types node package.test.ts", project
    )
    assert "pass 6" in run("node --test package.test.js", project)
