"""Draw a trace as a timeline, and as a matrix of who sent how much to whom."""

import argparse
import os
from importlib.util import find_spec

from mpiaiod.wire import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "traces", metavar="FILE", nargs="+", help="a trace from --trace, or one from each rank"
    )
    parser.add_argument(
        "-o", "--output", help="the picture: .png, .svg or .pdf (default: FILE's name, as .png)"
    )
    parser.add_argument("--start", metavar="SECONDS", type=float, help="where to begin")
    parser.add_argument("--end", metavar="SECONDS", type=float, help="where to end")


def run(options: argparse.Namespace) -> int:
    if find_spec("matplotlib") is None:
        raise Refusal("plotting needs matplotlib: pip install 'mpiaio[plot]'")
    from mpiaio.cli.drawing import draw
    from mpiaio.cli.traces import read_traces

    output = options.output or f"{os.path.splitext(options.traces[0])[0]}.png"
    if os.path.realpath(output) in map(os.path.realpath, options.traces):
        raise Refusal(f"the picture would replace the trace {output}: name another with -o")
    figure = draw(read_traces(options.traces), options.start, options.end)
    try:
        figure.savefig(output, dpi=110)
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot write {output}: {getattr(error, 'strerror', error)}") from None
    print(output)
    return 0
