"""The `lightning-da` command. It imports torch only once a command needs it, so that help and typos answer at once."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning_da.configs import shipped
from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.workflows.stopping import failing_on_sigterm

_TRAINER_COMMANDS = {
    "fit": "train a method, as in: fit --model MCD --data Office31 --data.source amazon",
    "validate": "score a checkpoint on held-out source data and a sample of the target",
    "test": "score a checkpoint on the target",
    "predict": "write a checkpoint's predictions for the target to a CSV file",
}


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has a code page without most symbols.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with failing_on_sigterm():
            if argv and argv[0] in _TRAINER_COMMANDS:
                from lightning_da.workflows.training import run_command

                run_command(argv)
            else:
                _run(_parser().parse_args(argv))
    except (UsageError, NonFiniteError, OSError) as error:
        message = re.sub(r"^\[Errno \d+\] ", "", str(error))
        sys.exit(f"error: {' '.join(message.split())}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lightning-da", description="Domain adaptation for PyTorch Lightning.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _TRAINER_COMMANDS.items():
        commands.add_parser(name, help=summary)

    adapt = commands.add_parser("adapt", help="two folders or tables in; predictions, a model and a report out")
    adapt.add_argument("source", help="labelled: a folder of class folders, a list of images, or a table")
    adapt.add_argument("target", help="unlabelled: a folder or list of images, or a table")
    adapt.add_argument("--out", required=True, help="the folder for the results")
    adapt.add_argument("--backbone", help="for images, a timm name (default: DINOv2 ViT-B/14)")
    adapt.add_argument("--label", help="for tables, the column with the classes")
    adapt.add_argument("--ignore", nargs="+", default=(), metavar="COLUMN", help="for tables, columns to leave out")
    adapt.add_argument("--keep", nargs="+", default=(), metavar="COLUMN", help="for tables, ids or clocks to use")
    adapt.add_argument("--id-column", help="for tables, the column that names the rows")
    adapt.add_argument("--decimal", choices=".,", help="for tables, the decimal mark, if it is ambiguous")
    adapt.add_argument(
        "--pixel-range", nargs=2, type=float, metavar=("BLACK", "WHITE"), help="for images with more than 8 bits"
    )
    adapt.add_argument("--similar-names", choices=["merge", "keep"], help="whether CO and Co are one class or two")
    adapt.add_argument("--unlabelled", nargs="*", metavar="LABEL", help="what means no label (default: NA, ?, -1)")
    adapt.add_argument("--kind", choices=["images", "table"], help="what the files are, if their columns do not tell")
    adapt.add_argument("--allow-unknown", action="store_true", help="the target has classes that the source lacks")
    adapt.add_argument("--overwrite", action="store_true", help="replace an earlier run's files")

    export = commands.add_parser("export", help="write a checkpoint's inference network, with its preprocessing")
    export.add_argument("checkpoint")
    export.add_argument("--out", required=True, help="a .pt2 file for torch.export, or an .onnx file")
    export.add_argument("--overwrite", action="store_true", help="replace that file")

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
    elif arguments.command in ("adapt", "export"):
        import lightning_da
        from lightning_da.workflows.environment import prepare_process

        prepare_process()
        options = vars(arguments)
        getattr(lightning_da, options.pop("command"))(**options)
    elif arguments.command == "demo":
        from lightning_da.workflows.demo import demo

        demo(arguments.seed, arguments.out)
    else:
        from lightning_da.workflows.compare import run_command

        run_command(arguments.plan, arguments.out, arguments.root, arguments.table)
