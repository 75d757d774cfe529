"""What using the library does to a new process."""

import json
import os
import subprocess
import sys

from streamseg.demo import CLIP

SCRIPT = f"""
import json, os, sys
initial_environment = dict(os.environ)
import streamseg
streamseg.segment({str(CLIP)!r})
print(json.dumps({{
    "is_environment_changed": initial_environment != dict(os.environ),
    "training_modules": sorted({{"torch", "sklearn"}} & set(sys.modules)),
}}))
"""


def test_segmenting_has_no_side_effects_on_environment_or_imports():
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    assert json.loads(output) == {"is_environment_changed": False, "training_modules": []}
