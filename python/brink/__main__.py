"""The `brink` command."""

import signal
import sys
from contextlib import redirect_stdout

from brink import _native
from brink._source import Source


def main() -> int:
    # Python's own handler would never get to run: leave Ctrl-C as the binary finds it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Standard output is the command's own, whatever the user's environment prints.
    with Source() as source, redirect_stdout(sys.stderr):
        return _native.main(["brink", *sys.argv[1:]], source)


if __name__ == "__main__":
    sys.exit(main())
