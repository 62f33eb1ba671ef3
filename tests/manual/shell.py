"""Runs the manual's commands, each in a process of its own.

Importing torch takes longer than most examples do. So a plain `python` or `tilewright` command is forked
from a process that has already imported it. Any other command goes to bash.
"""

import contextlib
import multiprocessing.forkserver
import os
import re
import runpy
import shlex
import sys

_forks = multiprocessing.get_context("forkserver")


@contextlib.contextmanager
def own_fork_server():
    """A process has one, and an earlier test may have started it with Tilewright imported."""
    server = multiprocessing.forkserver._forkserver
    server._stop()
    _forks.set_forkserver_preload(["torch"])
    yield
    server._stop()


def run(commands, folder, environment):
    """Stops at the first command that fails. Gives its exit status, and all that was printed."""
    transcript = folder / "transcript.txt"
    environment = dict(environment)
    for command in commands:
        with transcript.open("a") as file:
            print("$", command, file=file)
        if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
            environment[exported[1]] = exported[2]
            continue
        process = _forks.Process(target=_become, args=(command, transcript, environment))
        process.start()
        process.join()
        if process.exitcode:
            return process.exitcode, transcript.read_text()
    return 0, transcript.read_text()


def _become(command, transcript, environment):
    assert not {"triton", "tilewright"} & set(sys.modules), "they read variables when they are imported"
    os.chdir(transcript.parent)
    output = os.open(transcript, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    plain = re.fullmatch(r"((?:\w+=\S+ )*)((?:python|tilewright) [\w ,./=-]+)", command)
    if not plain:
        os.execvpe("bash", ["bash", "-euo", "pipefail", "-c", command], environment)
    os.environ.clear()
    os.environ.update(environment | dict(word.split("=", 1) for word in plain[1].split()))
    sys.argv = shlex.split(plain[2].removeprefix("python "))
    if sys.argv[0] == "tilewright":
        runpy.run_module("tilewright", run_name="__main__")
    else:
        sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
        runpy.run_path(sys.argv[0], run_name="__main__")
