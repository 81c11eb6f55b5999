"""The command line. It exits with 0 when the checks pass, 1 when one fails, and 2 on bad input."""

import os
import sys
from collections.abc import Sequence

from svmqp.cli.arguments import parser, with_flags
from svmqp.errors import SVMQPError

# A shell reports a program that a signal ended as 128 plus the signal's number.
_INTERRUPTED = 128 + 2
_BROKEN_PIPE = 128 + 13


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):  # the report has Greek letters, which not every locale can write
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    args = parser().parse_args(argv)
    try:
        if args.command == "explore":  # each is imported only now, so that --help does not wait for CVXPY
            from svmqp.cli.explore import explore

            return explore(args)
        from svmqp.cli.check import check

        return check(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except SVMQPError as error:
        print(f"svmqp: error: {with_flags(str(error), error.arguments)}", file=sys.stderr)
        return 2
    except (OSError, MemoryError) as error:
        print(f"svmqp: error: {str(error) or 'There is not enough memory. Use a subset.'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("svmqp: interrupted", file=sys.stderr)
        return _INTERRUPTED
