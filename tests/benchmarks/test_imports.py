"""Every benchmark module imports, so a rename cannot silently break one that no test runs."""

from importlib import import_module
from pkgutil import walk_packages

import pytest

import benchmarks
from tests.support import requirements

MODULE_NAMES = [module.name for module in walk_packages(benchmarks.__path__, "benchmarks.")]

FRAMEWORK_LIBRARIES = ("pipecat", "livekit.agents", "livekit.plugins.silero")
#: The optional libraries that a module needs at import time.
REQUIRED_LIBRARIES = {
    "benchmarks.adapters": FRAMEWORK_LIBRARIES,
    "benchmarks.components": ("torch", *FRAMEWORK_LIBRARIES),
    "benchmarks.recognition": ("torch",),
}
MARKS = {"benchmarks.support.silero_loop": requirements.portaudio}


@pytest.mark.parametrize(
    "module_name", [pytest.param(name, marks=MARKS.get(name, ())) for name in MODULE_NAMES]
)
def test_module_imports_without_error(module_name):
    for library in REQUIRED_LIBRARIES.get(module_name, ()):
        requirements.require_module(library)
    import_module(module_name)
