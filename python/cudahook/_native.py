"""The library and the command, which the wheel carries."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import IO, Any

from cudahook._errors import BusyError, Error, EventError

HOME = Path(__file__).parent / "native"
COMMAND = HOME / "bin" / "cudahook"
SONAME = "libcudahook.so.0"
INJECTION = "CUDA_INJECTION64_PATH"

# As cudahook.h has them.
ERRORS: dict[int, type[Error]] = {2: EventError, 3: EventError, 6: BusyError}


class Coverage(ctypes.Structure):
    _fields_ = [
        ("measured", c_uint64),
        ("unmeasured", c_uint64),
        ("overhead_ns", c_uint64),
        ("cause", c_char_p),
    ]


FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "attach": (c_int,),
    "attach_at_start": (c_int,),
    "detach": (c_int,),
    "counter_create": (c_int, c_char_p, POINTER(c_void_p)),
    "counter_destroy": (None, c_void_p),
    "counter_size": (c_size_t, c_void_p),
    "counter_name": (c_char_p, c_void_p, c_size_t),
    "counter_start": (c_int, c_void_p),
    "counter_stop": (c_int, c_void_p, POINTER(c_double), POINTER(Coverage)),
    "profile_start": (c_int, c_char_p, c_char_p, POINTER(c_char_p)),
    "profile_stop": (c_int,),
    "module_enter": (None, c_char_p, c_int64),
    "module_leave": (None, c_int64),
}


def offer_cupti() -> None:
    """Names the CUPTI that PyTorch or JAX will load. One that is loaded already comes first."""
    in_wheels = "nvidia/cu13/lib/libcupti.so.13", "nvidia/cuda_cupti/lib/libcupti.so.12"
    places = [Path(folder, name) for folder in sys.path for name in in_wheels]
    places += sorted(Path(sys.prefix).glob("targets/*/lib/libcupti.so.1?"))  # conda's
    for place in places:
        if os.path.exists(place):
            os.environ.setdefault("PAPI_CUDAHOOK_CUPTI", str(place.absolute()))
            return


def is_under_the_command() -> bool:
    return "libcudahook" in os.environ.get(INJECTION, "") and "PAPI_CUDAHOOK_TRACE" in os.environ


def _open() -> ctypes.CDLL:
    """Two copies in one process would compete for CUPTI, so another's is preferred."""
    if is_under_the_command():
        return ctypes.CDLL(os.environ[INJECTION])
    with contextlib.suppress(OSError):
        return ctypes.CDLL(SONAME, os.RTLD_NOLOAD)
    return ctypes.CDLL(str(HOME / "lib" / SONAME))


@functools.cache
def library() -> ctypes.CDLL:
    offer_cupti()
    try:
        opened = _open()
        for name, (result, *arguments) in FUNCTIONS.items():
            function = getattr(opened, f"cudahook_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise Error(
            f"cannot use libcudahook ({error}): install the package with pip, and use its own "
            "`cudahook` command"
        ) from error
    return opened


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def check(status: int) -> None:
    if status:
        raise ERRORS.get(status, Error)(decode(library().cudahook_error()))


@contextlib.contextmanager
def stopping_if_interrupted(stop: Callable[[], object]) -> Iterator[None]:
    """Python raises KeyboardInterrupt when a slow start has returned, and then calls no __exit__."""
    try:
        yield
    except Error:
        raise
    except BaseException:
        stop()
        raise


def encode(text: object) -> bytes:
    encoded = os.fsencode(str(text))
    if b"\0" in encoded:
        raise EventError(f"{text!r} has a NUL in it")
    return encoded


@contextlib.contextmanager
def output_of(*arguments: object) -> Iterator[IO[bytes]]:
    """Runs the command. Its output is read while it writes."""
    with tempfile.TemporaryFile() as messages:
        with subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=messages,
        ) as child:
            assert child.stdout
            try:
                yield child.stdout
            except ValueError:
                # A parser has met the end of a command that failed, which has the better message.
                child.stdout.close()
                if child.wait() <= 0:
                    raise
        if child.returncode:
            messages.seek(0)
            text = decode(messages.read()).strip().replace("cudahook: ", "")
            raise Error(text or f"`cudahook {arguments[0]}` ended with status {child.returncode}")


def text_of(*arguments: object) -> str:
    with output_of(*arguments) as output:
        return decode(output.read())
