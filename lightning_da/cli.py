"""The `lightning-da` command. It imports torch only once a command needs it, so that help and typos answer at once."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_da import __version__
from lightning_da.configs import shipped
from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.workflows.startup import import_libraries
from lightning_da.workflows.stopping import failing_on_sigterm

_TRAINER_COMMANDS = {
    "fit": "train a method, as in: fit --model MCD --data Office31 --data.source amazon",
    "validate": "score a checkpoint on held-out source data and a sample of the target",
    "test": "score a checkpoint on the target",
}
# `predict` is LightningCLI's with any of these options, and otherwise takes a model and its data.
_TRAINER_OPTION = re.compile(r"-c$|--(ckpt_path|config|data|model|trainer|print_config|seed_everything)\b")


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has a code page without most symbols.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with failing_on_sigterm():
            if _is_for_trainer(argv):
                import_libraries()
                from lightning_da.workflows.training import run_command

                run_command(argv)
            else:
                _run(_parser(any(word.startswith("--classes") for word in argv)).parse_args(argv))
    except (UsageError, NonFiniteError, OSError) as error:
        message = re.sub(r"^\[Errno \d+\] ", "", str(error))
        sys.exit(f"error: {' '.join(message.split())}")


class _Descriptions(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, option: Any = None
    ) -> None:
        name, _, text = (part.strip() for part in value.partition("="))
        if not text:
            parser.error(f'--describe got {value!r}. Write it as --describe "mug=a cup with a handle".')
        namespace.descriptions = (namespace.descriptions or {}) | {name: text}


def _is_for_trainer(argv: list[str]) -> bool:
    if argv[:1] == ["predict"]:
        return any(map(_TRAINER_OPTION.match, argv))
    return bool(argv) and argv[0] in _TRAINER_COMMANDS


def _parser(has_classes: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lightning-da", description="Domain adaptation for PyTorch Lightning.")
    parser.add_argument("--version", action="version", version=f"lightning-da {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _TRAINER_COMMANDS.items():
        commands.add_parser(name, help=summary)

    predict = commands.add_parser(
        "predict",
        help="write a model's predictions to a CSV file, or its masks to a folder",
        epilog="With --ckpt_path and --data or --config in place of the two names, it runs on LightningCLI's Trainer.",
    )
    predict.add_argument("model", help="a checkpoint, or the folder that adapt wrote")
    predict.add_argument("data", help="a table, an image, or a folder or list of images")
    predict.add_argument("--out", help="the CSV file or the folder of masks (default: predictions.csv, predictions)")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class or tag")
    predict.add_argument("--id-column", help="for tables, the column that names the rows")
    predict.add_argument("--decimal", choices=".,", help="for tables, the decimal mark, if it is ambiguous")
    predict.add_argument("--text-encoder", metavar="NAME", help="your own text encoder again, if the model has one")
    predict.add_argument("--overwrite", action="store_true", help="replace that file")

    adapt = commands.add_parser("adapt", help="two folders or tables in; predictions, a model and a report out")
    adapt.add_argument(
        "source",
        nargs="*" if has_classes else "+",  # If it could always be missing, an option could not follow it.
        help="labelled: a folder of class folders, a list of images, or a table; or several, or none with --classes",
    )
    adapt.add_argument("target", help="unlabelled: a folder or list of images, or a table")
    adapt.add_argument("--out", default="adapted", help="the folder for the results (default: adapted)")
    adapt.add_argument("--classes", metavar="NAME,NAME", help="for images with no source, the names of the classes")
    adapt.add_argument(
        "--describe", action=_Descriptions, dest="descriptions", metavar="CLASS=TEXT", help="what a class looks like"
    )
    adapt.add_argument("--labels", nargs="+", metavar="FILE", help="filled-in to_label.csv files, to learn from")
    adapt.add_argument(
        "--task", choices=["classification", "multiclass", "regression"], help="default: what the labels look like"
    )
    adapt.add_argument(
        "--changed", choices=["instrument", "population"], help="the one of these that has changed, if you know"
    )
    adapt.add_argument("--candidate", metavar="NAME", help="use this one of the report's candidates")
    adapt.add_argument("--backbone", help="for images, siglip2 or a timm name (default: what suits the source)")
    adapt.add_argument("--label", action="append", help="the column with the labels; repeat it for several values")
    adapt.add_argument("--ignore", nargs="+", default=(), metavar="COLUMN", help="for tables, columns to leave out")
    adapt.add_argument("--keep", nargs="+", default=(), metavar="COLUMN", help="for tables, ids or clocks to use")
    adapt.add_argument("--id-column", help="for tables, the column that names the rows")
    adapt.add_argument("--decimal", choices=".,", help="for tables, the decimal mark, if it is ambiguous")
    adapt.add_argument("--text-encoder", metavar="NAME", help="for free text, a Hugging Face name or a folder")
    adapt.add_argument("--window", type=int, metavar="STEPS", help="cut long recordings into windows of this length")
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

    compare = commands.add_parser("compare", help="compare methods or tune options, with or without target labels")
    compare.add_argument("plan", help="a YAML file, or the name of a shipped one")
    compare.add_argument("--out", type=Path, help="the folder for the results (default: runs/<name of the plan>)")
    compare.add_argument("--root", help="the folder with the data, in place of the plan's")
    compare.add_argument("--table", action="store_true", help="only print the table of the runs so far")

    commands.add_parser("configs", help="list the shipped configs and plans")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    if arguments.command == "configs":
        print(*shipped(), sep="\n")
        return
    import_libraries()
    if arguments.command in ("adapt", "export", "predict"):
        import lightning_da
        from lightning_da.workflows.environment import prepare_process

        prepare_process()
        options = vars(arguments)
        command = options.pop("command")
        if command == "predict":
            from lightning_da.workflows.prediction import predict_command

            predict_command(**options)
        else:
            getattr(lightning_da, command)(**options)
    elif arguments.command == "demo":
        from lightning_da.workflows.demo import demo

        demo(arguments.seed, arguments.out)
    else:
        from lightning_da.workflows.compare import run_command

        run_command(arguments.plan, arguments.out, arguments.root, arguments.table)
