"""The command line. It needs only the standard library, so bench/run checks it before building."""

import argparse
import math
import random
import re

ENVIRONMENT = """environment:
  TENSOROPS_BUILD_DIR     the build folder (default: build)
  TENSOROPS_BENCH_PYTHON  a Python that has the peers already, of the same version as python3
  TENSOROPS_CPU           the tier to time"""


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def factor(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return value


def part(text: str) -> slice:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise argparse.ArgumentTypeError("must be I/N, with I from 1 to N")
    return slice(index - 1, None, count)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run",
        description="Times tensorops beside its peers. Only a full run, or --update, writes in docs.",
        epilog=ENVIRONMENT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="?", type=pattern, help="a regular expression for 'group: row'")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda runs the GPU groups")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter turns")
    parser.add_argument("--scale", type=factor, default=1.0, help="multiply each row's size by this")
    parser.add_argument(
        "--part", type=part, default=slice(None), metavar="I/N", help="every Nth row from the Ith"
    )
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="draws the survey (default: a random one)"
    )
    parser.add_argument("--check", action="store_true", help="only compare results, on the odd shapes")
    parser.add_argument("--no-peers", action="store_true", help="time tensorops alone")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    parser.add_argument(
        "--update", action="store_true", help="rewrite the chosen groups in docs, and no others"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show every contender")
    options = parser.parse_args()
    trial = options.quick or options.scale != 1 or options.check or options.no_peers or options.no_write
    trial = trial or options.part != slice(None)
    if options.update and trial:
        parser.error("--update takes a full measurement, with the peers")
    options.write = options.update or not (trial or options.rows)
    return options


if __name__ == "__main__":
    parse()
