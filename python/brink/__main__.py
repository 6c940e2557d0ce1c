"""The `brink` command."""

import signal
import sys

from brink import _native


def main() -> int:
    # Python's own handler would never get to run: leave Ctrl-C as the binary finds it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["brink", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
