"""The `cudahook` command of this package."""

import os
import signal
import sys

from cudahook import _native


def main() -> None:
    _native.offer_cupti()
    # Python ignores these, and the profiled program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    # os.environ lacks what the library has set for this process, on being imported.
    os.execve(_native.COMMAND, ["cudahook", *sys.argv[1:]], os.environ)


if __name__ == "__main__":
    main()
