"""Stands in for ncu: runs the program, and logs the text of the file that STAND_IN_REPORT names."""

import json
import os
import subprocess
import sys
from pathlib import Path

words = sys.argv[1:]
if words == ["--version"]:
    version = os.environ.get("STAND_IN_VERSION", "2025.3.1")
    print(f"NVIDIA (R) Nsight Compute Command Line Profiler\nVersion {version}.0 (build 1) (public-release)")
    sys.exit()

options = {}
while words[0].startswith("--"):
    option = words.pop(0)
    options[option] = option in ("--csv", "--nvtx") or words.pop(0)
status = subprocess.call(words, env={**os.environ, "STAND_IN_OPTIONS": json.dumps(options)})
text = Path(os.environ["STAND_IN_REPORT"]).read_text()
if status:
    text += f"==ERROR== The application returned an error code ({status}).\n"
Path(options["--log-file"]).write_text(text)
sys.exit(status)
