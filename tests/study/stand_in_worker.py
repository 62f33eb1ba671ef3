"""Stands in for the study's worker: it copies each point's record from a journal that a card gave.

STAND_IN_FATES maps "stage key" to what happens instead: crash, hang, or interrupt the study.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from tilewright._study import metrics
from tilewright._study.journal import PROFILED, Journal

order = json.loads(Path(sys.argv[1]).read_text())
stage = order["stage"]
source = Journal(Path(os.environ["STAND_IN_JOURNAL"])).records(stage)
fates = json.loads(os.environ.get("STAND_IN_FATES", "{}"))
asked = json.loads(os.environ.get("STAND_IN_OPTIONS", "{}"))
rows = []
for key in order["points"]:
    with open(os.environ["STAND_IN_CALLS"], "a") as calls:
        print(json.dumps([stage, key, asked.get("--metrics")]), file=calls)
    Path(order["marker"]).write_text(key)
    fate = fates.get(f"{stage} {key}")
    if fate == "crash":
        print("its last words", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "interrupt":
        os.kill(os.getppid(), signal.SIGTERM)
    if fate in ("hang", "interrupt"):
        time.sleep(60)
    record = dict(source[key])
    values = record.pop("metrics", {})
    Journal(Path(order["journal"])).add(**record)
    if stage == PROFILED and fate != "unseen":
        launch = {"ID": len(rows), "Process ID": 7, "Kernel Name": f"{metrics.label(key)}/k"}
        rows.append(launch | {"Block Size": "(1, 1, 1)", "Grid Size": "(1, 1, 1)"} | values)
        table = [rows[0], [""] * len(rows[0]), *(row.values() for row in rows)]
        lines = (",".join(f'"{"no data" if cell is None else cell}"' for cell in row) + "\n" for row in table)
        Path(os.environ["STAND_IN_REPORT"]).write_text(os.environ.get("STAND_IN_TEXT") or "".join(lines))
