"""Decorators that compile hot loops with Numba.

A *kernel* can be called from Python. It is compiled on first use and cached on disk. A
*subroutine* is compiled only as a part of the kernels that call it, and with their arithmetic.
Compiled code checks no array index, so callers validate shapes and ranges.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from streamseg.kernel_cache import KernelCacheLocator, find_kernel_directory

#: LLVM may reorder sums into SIMD lanes, but NaN and infinity keep their meaning.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz"}

logger = logging.getLogger(__name__)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, allowing its floating-point operations to be reordered."""
    return _create_dispatcher(function, fastmath=_FAST_MATH_FLAGS)


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with its floating-point operations exactly as written.

    Newly compiled and cached code may reorder differently, and a recurrent network would
    accumulate the difference.
    """
    return _create_dispatcher(function, fastmath=False)


def nogil_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an exact kernel that releases the GIL, at a cost that only a long call recovers."""
    return _create_dispatcher(function, fastmath=False, nogil=True)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`. Called from Python, it runs in the interpreter."""
    return cast("Function", register_jitable(error_model="numpy")(function))


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: object
) -> Function:
    # The option is global, and Numba reads it only here. Restoring it leaves the host program's
    # own kernels unaffected.
    previous_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = (
        f"{KernelCacheLocator.__module__}.{KernelCacheLocator.__name__}"
    )
    try:
        dispatcher = numba.njit(
            function,
            cache=find_kernel_directory(function) is not None,
            error_model="numpy",
            no_cfunc_wrapper=True,
            **options,
        )
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = previous_locators
    return cast("Function", dispatcher)


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Explains the delay when a kernel of this package is not in the cache."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("streamseg."):
            _log_compilation_once()

    def on_end(self, compilation: Any) -> None:
        pass


@cache
def _log_compilation_once() -> None:
    logger.info("compiling the engine on first use; `streamseg warm-up` does it in advance")


event.register("numba:compile", _CompilationListener())
