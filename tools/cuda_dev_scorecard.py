"""Runs `go run ./tools/scorecard` with the same arguments."""

import subprocess
import sys
from pathlib import Path

sys.exit(subprocess.call(["go", "run", str(Path(__file__).resolve().parent / "scorecard"), *sys.argv[1:]]))
