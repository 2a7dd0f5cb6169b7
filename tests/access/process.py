"""`towline serve` as a process of its own, for what only a process has: a log, files, memory and CPU time."""

import os
import re
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.harness import ADMIN_TOKEN, NO_CERTIFICATES, Api, eventually

SERVE = [sys.executable, "-m", "towline.cli", "serve"]


def environment(folder, **settings):
    inherited = {
        name: text for name, text in os.environ.items() if not name.startswith(("TOWLINE_", "SLACK_"))
    }
    return inherited | {"HOME": str(folder), "TOWLINE_PORT": "0"} | settings


class Process:
    def __init__(self, folder, **settings):
        self.folder, self._log = folder, folder / "log"
        self.data_dir = folder / ".towline" / "data"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                SERVE, env=environment(folder, **settings), cwd=folder, stdout=log, stderr=log, umask=0
            )
        self.pid = self._process.pid
        self.http = httpx.Client(timeout=60, verify=NO_CERTIFICATES)

    def __enter__(self):
        try:
            eventually(lambda: "serving on" in self.log or self._process.poll() is not None, 90)
            assert "serving on" in self.log, self.log
        except BaseException:
            self.__exit__()
            raise
        self.url = re.search(r"serving on (\S+)", self.log)[1]
        made = self.data_dir / "admin-token"
        self.admin = Api(self, made.read_text().strip() if made.exists() else ADMIN_TOKEN)
        return self

    def __exit__(self, *error):
        self.http.close()
        self._process.terminate()
        try:
            self._process.wait(30)
        finally:
            self._process.kill()

    @property
    def log(self):
        return self._log.read_text()

    def agent(self, name="claude", **options):
        api = Api(self, self.admin("tokens.create", name=name, **options)["token"])
        api.identity = api("agents.register", host="greenmac", session="one")["identity"]
        return api

    def metrics(self):
        return self.http.get(f"{self.url}/metrics", headers=self.admin.headers).text

    def measure(self, name):
        families = text_string_to_metric_families(self.metrics())
        return next(sample.value for family in families for sample in family.samples if sample.name == name)
