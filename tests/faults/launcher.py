"""Runs `towline serve` in a process of its own, with a clock that the harness moves.

Servers are forked from a process that has imported this module, so a restart costs no imports.
"""

import mmap
import os
import sys
from functools import partial

import towline.bot.app  # noqa: F401
from tests.faults.guards import GUARDS
from towline.cli.main import main
from towline.cli.server import startup
from towline.core.base.clock import system_clock


def shared_offset(path):
    """A list of one integer that every process sees: how many microseconds the servers' clock is ahead."""
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("q")


def serve(arguments, environment, log_path, clock_path, without):
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    offset = shared_offset(clock_path)
    startup.running = partial(startup.running, clock=lambda: system_clock() + offset[0])
    if without:
        GUARDS[without]()
    main(["serve", *arguments])
