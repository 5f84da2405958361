"""LightningCLI for fit, validate, test and predict."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser, Namespace
from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.utilities import rank_zero_info, rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

import lightning_da.callbacks
import lightning_da.datamodules
import lightning_da.methods
from lightning_da import configs
from lightning_da.core import Continued, Method
from lightning_da.core.assembly import LAST_LINEAR
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from lightning_da.loading import load
from lightning_da.workflows.environment import best_precision, prepare_process
from lightning_da.workflows.prediction import default_output
from lightning_da.workflows.resolved_defaults import resolved_defaults

DEFAULT_STEPS = 2000


class _Parser(LightningArgumentParser):
    def format_help(self, *args: Any, **kwargs: Any) -> str:
        text = super().format_help(*args, **kwargs)
        if method := re.search(r"Help for --model.help=([\w.]+)\n", text):
            # In place of a second list of the arguments, what their symbols stand for.
            description = inspect.getdoc(resolve_name(method[1])) or ""
            text = f"{description.partition('Args:')[0].strip()}\n{text[method.end() :]}"
        # Each argument that takes a module would list every layer of torch and timm.
        return re.sub(r",\s+known\s+subclasses:\s+torch[^)]*", "", text)


class AdaptationCLI(LightningCLI):
    """LightningCLI with short names, fast defaults, and checkpoints that are opened by `load` alone."""

    def __init__(self, args: list[str], command: str | None, **kwargs: Any) -> None:
        self.command = command
        # Without data, only the parser itself can print a config.
        has_data = any(word in ("-c", "--config") or word.partition("=")[0] == "--data" for word in args)
        self.prints_config = has_data and "--print_config" in args
        args = [word for word in args if word != "--print_config" or not has_data]
        # Building the parsers of the other commands would take most of a second.
        self.subcommands = lambda: {command: LightningCLI.subcommands()[command]} if command else {}  # type: ignore[method-assign]
        quiet = {"exit_on_error": False}
        super().__init__(
            Method,
            LightningDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            args=args,
            run=command is not None,
            seed_everything_default=0,
            parser_class=_Parser,
            parser_kwargs={"prog": "lightning-da", **quiet, **({command: quiet} if command else {})},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            **kwargs,
        )

    @property
    def settings(self) -> Namespace:
        return self.config[self.command] if self.command else self.config

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.add_lightning_class_args(Method, "model", subclass_mode=True, required=False)
        parser.add_lightning_class_args(LightningDataModule, "data", subclass_mode=True)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self.command_parser = parser
        # The link only spares the user the argument. `_build_model` reads the count, unless a checkpoint has it:
        # data to predict on need not have a source.
        parser.link_arguments("data", "model.init_args.num_classes", lambda data: None, apply_on="instantiate")
        # Every command takes these, so that it takes the config that `fit` has saved.
        parser.add_optimizer_args((Optimizer,))
        parser.add_lr_scheduler_args((LRScheduler,))
        if self.command == "predict":
            parser.add_argument("--out", type=str | None, help="The CSV file or the folder of masks to write.")
            parser.add_argument("--probabilities", action="store_true", help="Add a column for each class or tag.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        # LightningCLI would now hand that checkpoint's contents to the parser, which builds whatever they name.
        self.checkpoint = self.settings.pop("ckpt_path", None)

    def before_instantiate_classes(self) -> None:
        settings = self.settings
        trainer = settings.trainer
        if self.command:
            settings.ckpt_path = self.checkpoint
        if not self.checkpoint and not self.prints_config:
            if self.command not in ("fit", None):
                raise UsageError(f"{self.command} needs a trained model. Pass --ckpt_path.")
            if not settings.get("model"):
                raise UsageError(f"Choose a method with --model: {', '.join(lightning_da.methods.__all__)}.")
        if trainer.precision is None and not trainer.plugins:
            trainer.precision = best_precision(trainer.accelerator)
        if trainer.max_steps == -1 and trainer.max_epochs is None:
            trainer.max_steps = DEFAULT_STEPS
        if trainer.num_sanity_val_steps is None:  # The model has already been tried on the data.
            trainer.num_sanity_val_steps = 0
        if self.command == "predict" and trainer.logger is None:
            trainer.logger = False
            self.save_config_callback = None
        if self.prints_config:
            self._print_config()

    def _print_config(self) -> None:
        """The parser would print its defaults, before those that depend on the machine, the data and the method."""
        chosen = self.settings.get("model")
        if chosen and not self.checkpoint and not chosen.init_args.get("checkpoint"):
            self.datamodule = self.command_parser.instantiate_classes(Namespace(data=self.settings.data)).data
            method, arguments = self._method_and_arguments()
            if all(isinstance(arguments.get(name), str | None) for name in ("backbone", "bottleneck", "head")):
                arguments["task"] = arguments["task"] or getattr(self.datamodule, "stated_task", None)
                has_own_optimizer = bool(self.settings.get("optimizer"))
                chosen.init_args.update(Namespace(**resolved_defaults(method, arguments, has_own_optimizer)))
        print(self.command_parser.dump(self.settings, skip_none=False), end="")
        raise SystemExit(0)

    def instantiate_classes(self) -> None:
        without_model = self.settings.clone()
        without_model.pop("model", None)
        try:
            built = self.command_parser.instantiate_classes(without_model)
            self.config_init = Namespace(**{self.command: built}) if self.command else built
            self.datamodule = built.data
            self.model = self._build_model()
            self._use_own_optimization(built.get("optimizer"), built.get("lr_scheduler"))
            self.trainer = self.instantiate_trainer()
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise UsageError(str(error)) from error

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        extra: list[Any] = []
        if self.command == "predict":
            extra.append(self._writer())
        elif self.command == "fit" and self.settings.trainer.enable_checkpointing is not False:
            extra.append(lightning_da.callbacks.LastCheckpoint())
        given = (self.config_init[self.command] if self.command else self.config_init).trainer.callbacks or []
        has_bar = any(isinstance(callback, ProgressBar) for callback in (given if isinstance(given, list) else [given]))
        if self.settings.trainer.enable_progress_bar is not False and not has_bar:
            extra.append(TQDMProgressBar())  # The default bar counts "Epoch 0/-2" in a run limited by steps.
        self.trainer_defaults = {"callbacks": extra + self.trainer_defaults.get("callbacks", [])}
        return super().instantiate_trainer(**kwargs)

    def _writer(self) -> Callback:
        out = self.settings.out or default_output(self.model)
        if self.model.task.name != "segmentation":
            return lightning_da.callbacks.PredictionWriter(out, probabilities=self.settings.probabilities)
        if self.settings.probabilities:
            self.model.task.check_probabilities()
        return lightning_da.callbacks.MaskWriter(out)

    def _use_own_optimization(self, optimizer: Any, scheduler: Any) -> None:
        """LightningCLI's --optimizer and --lr_scheduler, on the method's parameter groups."""
        model = self.model
        recipe = model.updater.recipe
        if optimizer:
            chosen = self.settings.get("model")
            if chosen and (chosen.init_args.optimizer not in (None, "nesterov") or chosen.init_args.lr is not None):
                raise UsageError("--optimizer replaces the model's optimizer and lr. Leave one or the other out.")
            recipe.optimizer = partial(instantiate_class, init=optimizer)
            recipe.lr = recipe.momentum = recipe.weight_decay = None
        if scheduler:

            def with_scheduler() -> Any:
                built = recipe.build_optimizer(model)
                return [built], [instantiate_class(built, scheduler)]

            model.configure_optimizers = with_scheduler

    def _method_and_arguments(self) -> tuple[Any, dict[str, Any]]:
        chosen = self.settings.model
        method = resolve_name(chosen.class_path)
        given = chosen.init_args
        given.pop("num_classes", None)
        if not self.checkpoint and given.backbone is None:
            given.backbone = getattr(self.datamodule, "default_backbone", None)
        built = _arguments_parser(method).instantiate_classes(Namespace(model=given.clone())).model
        return method, vars(built) | chosen.get("dict_kwargs", {})

    def _build_model(self) -> Method:
        checkpoint = self.checkpoint
        if not self.settings.get("model"):
            return load(checkpoint)
        method, arguments = self._method_and_arguments()
        # A trained model has the count, and there may be no source.
        is_trained = arguments.get("head") == LAST_LINEAR or (issubclass(method, Continued) and arguments["checkpoint"])
        if not checkpoint and is_trained:
            return method(**arguments)
        if not checkpoint:
            stated_task = getattr(self.datamodule, "stated_task", None)
            if method.default_task != "multiclass" and not stated_task:
                arguments["task"] = arguments.get("task") or method.default_task
            num_classes = self._number_of_outputs(arguments)
            return method(num_classes=num_classes, **arguments)
        # What the command line leaves at its default comes from the checkpoint.
        defaults = vars(_arguments_parser(method).get_defaults().model) | {"pretrained": arguments.get("pretrained")}
        model = load(checkpoint, **{name: value for name, value in arguments.items() if value != defaults.get(name)})
        if type(model) is not method:
            raise UsageError(f"{checkpoint} is of {type(model).__name__}, not {method.__name__}. Leave --model out.")
        return model

    def _number_of_outputs(self, arguments: dict[str, Any]) -> int | None:
        """The task may be given to either the model or the data."""
        data = self.datamodule
        if isinstance(data, DomainDataModule):
            if task := arguments.get("task") or data.stated_task:
                arguments["task"] = task
                data.use_task(task)
            has_only_names = arguments.get("class_names") and not data.parts["source"]
            return len(arguments["class_names"]) if has_only_names else data.num_classes
        has_own_count = arguments.get("task") == "regression" or isinstance(arguments.get("head"), nn.Module)
        if not hasattr(data, "num_classes") and not has_own_count:
            raise UsageError(f"{type(data).__name__} needs an attribute num_classes.")
        return getattr(data, "num_classes", None)

    def fit(self, model: Method, datamodule: LightningDataModule, **_: Any) -> None:
        self.trainer.fit(model, datamodule, ckpt_path=self.checkpoint, weights_only=True)

    # `load` has restored all that the other commands need.

    def predict(self, model: Method, datamodule: LightningDataModule, **_: Any) -> None:
        self.trainer.predict(model, datamodule, return_predictions=False)

    def validate(self, model: Method, datamodule: LightningDataModule, **_: Any) -> None:
        _print_scores(self.trainer.validate(model, datamodule, verbose=False))

    def test(self, model: Method, datamodule: LightningDataModule, **_: Any) -> None:
        _print_scores(self.trainer.test(model, datamodule, verbose=False))

    def after_fit(self) -> None:
        trainer = self.trainer
        saved = [c.best_model_path for c in trainer.checkpoint_callbacks if isinstance(c, ModelCheckpoint)]
        if getattr(self.datamodule, "target_is_labelled", False):
            self.test(self.model, self.datamodule)
        for path in filter(None, saved):
            rank_zero_info(f"Saved {path}")


def _arguments_parser(method: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(method, "model", skip={"num_classes"}, instantiate=False)
    return parser


@rank_zero_only
def _print_scores(by_loader: Sequence[Mapping[str, float]]) -> None:
    """Lightning's own table repeats each score for every loader, and cuts their names short to fit."""
    scores = {name: value for scores in by_loader for name, value in scores.items()}
    for name, value in scores.items():
        print(f"{name:<{max(map(len, scores))}}  {value:{'.4f' if abs(value) >= 0.01 or not value else '.4g'}}")
    if not scores:
        print("There is nothing to score, as the data has no labels. `predict` writes the predictions.")


def run_command(argv: Sequence[str]) -> None:
    """Run `fit`, `validate`, `test` or `predict` with the arguments that follow it."""
    prepare_process()
    run_cli(argv, argv[0])


def run_cli(argv: Sequence[str], command: str | None, **kwargs: Any) -> AdaptationCLI:
    """Run a command or, given none, only build its model, data and trainer."""
    arguments = [part for word in argv for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    for position, word in enumerate(arguments[:-1]):
        if word in ("-c", "--config"):
            arguments[position + 1] = configs.as_argument(arguments[position + 1])
    for option, package in (("--model", lightning_da.methods), ("--data", lightning_da.datamodules)):
        _check_short_name(arguments, option, package.__all__)
    try:
        return AdaptationCLI(arguments, command, **kwargs)
    except ArgumentError as error:
        raise UsageError(_explained(error, f"lightning-da {command or 'fit'}")) from error
    except MisconfigurationException as error:
        raise UsageError(str(error)) from error
    except RuntimeError as error:
        if "SaveConfigCallback" not in str(error):
            raise
        raise UsageError(
            "The run's folder holds an earlier run. Set --trainer.default_root_dir to a new one."
        ) from error


def _explained(error: ArgumentError, command: str) -> str:
    """The parser wraps what a class refused in a list of all the types that it tried."""
    refusal = r"""Parser key "(model|data)":.*?class_path '[\w.]*?(\w+)': (.*?) - Expected a <class 'NoneType'>"""
    if not (match := re.search(refusal, " ".join(str(error).split()))):
        return f"{error}. See `{command} --help`."
    group, name, cause = match.groups()
    if name in ("Method", "LightningDataModule"):
        return f"{cause}. Put --{group} NAME before the --{group}.* options."
    return f"{name}: {cause}. See `{command} --{group}.help {name}`."


def _check_short_name(arguments: list[str], option: str, choices: Sequence[str]) -> None:
    """The parser's own message for a mistyped class is about import paths."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        name = following if word == option else word.removeprefix(f"{option}=") if word.startswith(f"{option}=") else ""
        if name.isidentifier() and name not in choices:
            raise UsageError(f"Unknown {option} {name}. Choose from {', '.join(choices)}.")
