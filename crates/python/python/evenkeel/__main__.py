"""The `evenkeel` command, which is also `python -m evenkeel`."""

import signal
import sys

from ._evenkeel import run_command


def main() -> None:
    # Python would act on Ctrl-C only once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["evenkeel", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
