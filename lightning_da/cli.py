"""The `lightning-da` command. It imports torch only once a command needs it, so that help and typos answer at once."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning_da.configs import shipped
from lightning_da.errors import NonFiniteError, UsageError

_TRAINER_COMMANDS = {
    "fit": "train a method, as in: fit --model MCD --data Office31 --data.source amazon",
    "validate": "score a checkpoint on held-out source data and a sample of the target",
    "test": "score a checkpoint on the target",
    "predict": "write a checkpoint's predictions for the target to a CSV file",
}


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        if argv and argv[0] in _TRAINER_COMMANDS:
            from lightning_da.workflows.training import run_command

            run_command(argv)
        else:
            _run(_parser().parse_args(argv))
    except (UsageError, NonFiniteError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lightning-da", description="Domain adaptation for PyTorch Lightning.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _TRAINER_COMMANDS.items():
        commands.add_parser(name, help=summary)

    demo = commands.add_parser("demo", help="source-only against adapted, offline, in about a minute")
    demo.add_argument("--seed", type=int, default=0)
    demo.add_argument("--out", type=Path, default=Path("demo.png"), help="the picture (default: demo.png)")

    compare = commands.add_parser("compare", help="run methods × tasks × seeds into one table")
    compare.add_argument("plan", help="a YAML file, or the name of a shipped one")
    compare.add_argument("--out", type=Path, help="the folder for the results (default: runs/<name of the plan>)")
    compare.add_argument("--root", help="the folder with the data, in place of the plan's")
    compare.add_argument("--table", action="store_true", help="only print the table of the runs so far")

    commands.add_parser("configs", help="list the shipped configs and plans")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    if arguments.command == "configs":
        print(*shipped(), sep="\n")
    elif arguments.command == "demo":
        from lightning_da.workflows.demo import demo

        demo(arguments.seed, arguments.out)
    else:
        from lightning_da.workflows.compare import run_command

        run_command(arguments.plan, arguments.out, arguments.root, arguments.table)
