"""The YAML file that `compare` runs: methods × tasks × seeds."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import yaml

from lightning_da import configs
from lightning_da.errors import UsageError, some
from lightning_da.workflows.search import name_of, settings_of

BASELINE = "SourceOnly"
#: What a table can show for each task, with the default first.
METRICS = {
    "multiclass": ("accuracy", "class_mean_accuracy", "h_score", "known_accuracy", "unknown_accuracy"),
    "multilabel": ("macro_f1", "micro_f1", "mean_average_precision", "accuracy"),
    "regression": ("rmse", "mae", "r2"),
    "segmentation": ("miou", "mean_dice", "pixel_accuracy"),
}
_SOURCE_SCORES = {
    "multiclass": "source_accuracy",
    "multilabel": "source_macro_f1",
    "regression": "source_r2",
    "segmentation": "source_miou",
}
# Scores can be compared only on the same target and task, and seeds are averaged over.
_UNSEARCHABLE = ("seed_everything", "data.target", "data.target_test", "data.root", "data.task", "model.task")


class Run(NamedTuple):
    """One training run. Its `key` changes whenever its settings do.

    `key_without_root` is the same wherever the data lies, and `data_arguments` build its DataModule alone.
    """

    method: str
    task: str
    seed: int
    arguments: list[str]
    key: str
    key_without_root: str
    data_arguments: tuple[str, ...]


@dataclass
class Plan:
    """Options are those of `lightning-da fit` without the dashes, such as `model.lr`; `config` names a config.

    Attributes:
        methods: Each row's options. A string stands for a method's class or a config. Reading a plan replaces each
            searched method with one row for each of its settings.
        tasks: Each column's options, where `source` is short for `data.source`, and so on.
        seeds: Each method runs on each task once per seed.
        options: For every run. A method's and a task's own take precedence.
        leave_one_out: Domains, each of which makes a task as the target, with all the others as sources.
        select: The score that ranks the rows, and chooses the checkpoint of the label-free column. Default: class_ami
            for classes. For tags and numbers, and with `leave_one_out`, it is the score on the held-out source.
        metric: What the table shows. Default: accuracy, macro_f1 for tags, rmse for regression and miou for masks.
        published: Figures from the literature, by method and then by task or "mean".
        search: For each option to tune, a list of values or a range. A method may have a `search` of its own too.
        trials: How many settings of each method to draw at random. Default: the whole grid.
        search_seed: The seed of those draws. Default: 0.
    """

    methods: dict[str, dict[str, Any]]
    tasks: dict[str, dict[str, Any]] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    options: dict[str, Any] = field(default_factory=dict)
    leave_one_out: list[str] = field(default_factory=list)
    select: str = ""
    metric: str = ""
    published: dict[str, dict[str, float]] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    trials: int | None = None
    search_seed: int | None = None

    def __post_init__(self) -> None:
        #: Whether any method is tried with several settings.
        self.is_search = False
        #: The rows that train on the source only.
        self.baselines: list[str] = []
        #: What a label is: "multiclass", "multilabel", "regression" or "segmentation".
        self.kind = "multiclass"

    @classmethod
    def read(cls, path: Path, root: str | None = None) -> Self:
        try:
            stored = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise UsageError(f"{path} is not valid YAML: {error}") from error
        keys = [item.name for item in fields(cls)]
        known = isinstance(stored, dict) and not stored.keys() - keys
        if not (known and stored.get("methods") and (stored.get("tasks") or stored.get("leave_one_out"))):
            found = some(stored, 8) if isinstance(stored, dict) else "no keys"
            raise UsageError(f"{path} has {found}. A plan needs methods and tasks, and may have {some(keys[2:], 12)}.")
        plan = cls(**stored)
        try:
            plan._spell_out(path.parent, root)
        except (AttributeError, TypeError) as error:
            raise UsageError(
                f"In {path}, methods, tasks, options and search must map names to settings, and seeds must be a list "
                f"({error})."
            ) from error
        return plan

    def runs(self) -> list[Run]:
        """Seed by seed, so that an unfinished comparison already has a whole table."""
        return list(self._runs)

    @property
    def source_score(self) -> str:
        return _SOURCE_SCORES[self.kind]

    @cached_property
    def _runs(self) -> list[Run]:
        return [self._run(method, task, seed) for seed in self.seeds for task in self.tasks for method in self.methods]

    def _spell_out(self, folder: Path, root: str | None) -> None:
        def spelt(options: Any) -> dict[str, Any]:
            if isinstance(options, str):
                options = {"model" if options.isidentifier() else "config": options}
            return {key: configs.find(value, folder) if key == "config" else value for key, value in options.items()}

        methods = self.methods if isinstance(self.methods, dict) else {name: name for name in self.methods}
        self.methods = {str(name): spelt(options or name) for name, options in methods.items()}
        self.options = spelt(self.options) | ({"data.root": root} if root else {})
        self.seeds = list(dict.fromkeys(map(int, self.seeds)))
        if not isinstance(self.leave_one_out, list) or len(set(self.leave_one_out)) == 1:
            raise UsageError(f"leave_one_out is {self.leave_one_out}. List two domains or more.")
        for left_out in self.leave_one_out:
            sources = [domain for domain in self.leave_one_out if domain != left_out]
            self.tasks[f"→{left_out}"] = {"source": sources, "target": left_out}
        self.tasks = {
            str(name): {key if "." in key or key == "data" else f"data.{key}": value for key, value in options.items()}
            for name, options in self.tasks.items()
        }
        searches = {name: self.search | options.pop("search", {}) for name, options in self.methods.items()}
        for name, options in self.methods.items():
            if searches[name] and not options:  # As for a row with nothing after its name.
                options.update(spelt(name))
        self._choose_kind()
        self._choose_scores()
        first = next(iter(self.methods.values()))
        self._expand(searches)
        self.baselines = [name for name, options in self.methods.items() if _class_name(options) in (BASELINE, "ERM")]
        if not self.baselines:
            # The first method's recipe, less what is particular to that method.
            self.methods = {BASELINE: {**first, "baseline": BASELINE}, **self.methods}
            self.baselines = [BASELINE]

    def _expand(self, searches: dict[str, dict[str, Any]]) -> None:
        """Give each setting of a searched method a row of its own."""
        self.is_search = any(searches.values())
        self._check_search({option for search in searches.values() for option in search})
        rows = {}
        for method, options in self.methods.items():
            for setting in settings_of(searches[method], self.trials, self.search_seed or 0):
                rows[f"{method} {name_of(setting)}" if setting else method] = options | setting
        self.methods = rows

    def _check_search(self, searched: set[str]) -> None:
        if self.trials is not None and not searched:
            raise UsageError("The plan has trials, but no search to draw them from. Add one, or leave trials out.")
        if self.search_seed is not None and self.trials is None:
            raise UsageError("search_seed is for a random search. Add trials, or leave it out.")
        if searched and self.published:
            raise UsageError("published is for a table of methods, which a search does not print. Leave it out.")
        if "search" in self.options or any("data.search" in options for options in self.tasks.values()):
            raise UsageError("search is among the options or in a task. Put it at the top of the plan, or in a method.")
        for option in sorted(searched):
            if option in (*_UNSEARCHABLE, "model", "data", "config"):
                raise UsageError(f"{option} cannot be searched. Use the plan's methods, tasks or seeds to vary it.")
            if not option.startswith(("model.", "data.", "trainer.")):
                raise UsageError(f"search has the option {option}. Name it in full, as in model.lr or data.batch_size.")
            if any(option in options for options in self.tasks.values()):
                raise UsageError(f"{option} is both searched and set by a task. Leave one of them out.")

    def _choose_kind(self) -> None:
        """The task that the plan names, or else the one that a method such as DAREGRAM defaults to."""
        shared = {task for options in (self.options, *self.tasks.values()) for task in _named_tasks(options)}
        named = {name: shared | set(_named_tasks(options)) for name, options in self.methods.items()}
        stated = {task for tasks in named.values() for task in tasks}
        defaults = {name: _default_task(self.options | self.methods[name]) for name in named if not named[name]}
        implied = {name: task for name, task in defaults.items() if task != "multiclass"}
        kinds = stated | set(implied.values())
        if implied and len(kinds) > 1:
            raise UsageError(
                f"The plan mixes the tasks {some(sorted(kinds))}, counting the default of {some(implied)}. "
                "Set model.task among the options."
            )
        self.kind = next((task for task in ("segmentation", "regression", "multilabel") if task in kinds), "multiclass")
        if implied:  # The other rows and the baseline would take the same labels for classes.
            for name in defaults:
                self.methods[name] = self.methods[name] | {"model.task": self.kind}

    def _choose_scores(self) -> None:
        task = self.kind
        self.metric = self.metric or METRICS[task][0]
        if self.metric not in METRICS[task]:
            raise UsageError(f"metric is {self.metric!r}. For the task {task}, choose from {some(METRICS[task], 8)}.")
        on_source = self.source_score
        self.select = self.select or ("class_ami" if task == "multiclass" and not self.leave_one_out else on_source)
        if task != "multiclass" and self.select not in (on_source, "importance_weighted", "dev"):
            raise UsageError(f"select is {self.select!r}. For {task}, choose {on_source}, importance_weighted or dev.")

    def _run(self, method: str, task: str, seed: int) -> Run:
        own = (self.methods[method], self.tasks[task], {"seed_everything": seed})
        options = _in_order(self.options, *own)
        without_root = _in_order({key: value for key, value in self.options.items() if key != "data.root"}, *own)
        arguments = [_argument("model" if key == "baseline" else key, value) for key, value in options]
        if "baseline" in self.methods[method]:  # These are the base class's, so SourceOnly would inherit them.
            arguments += ["--model.target_losses=null", "--model.terms=null", "--model.labelled_weight=null"]
        return Run(method, task, seed, arguments, _key(options), _key(without_root), tuple(_data_arguments(options)))


def _in_order(*layers: dict[str, Any]) -> list[tuple[str, Any]]:
    # Configs go first and classes second, since the parser checks each option against the class chosen so far.
    order = {"config": 0, "model": 1, "data": 1, "baseline": 3}
    return sorted((item for layer in layers for item in layer.items()), key=lambda item: order.get(item[0], 2))


def _argument(key: str, value: Any) -> str:
    return f"--{key}={value if isinstance(value, str | Path) else json.dumps(value)}"


def _key(options: list[tuple[str, Any]]) -> str:
    contents = [(key, configs.read(value) if key == "config" else value) for key, value in options]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def _data_arguments(options: Iterable[tuple[str, Any]]) -> Iterator[str]:
    for key, value in options:
        if key == "config":
            yield from _data_arguments(configs.read(value).items())
        elif key.partition(".")[0] == "data":
            yield _argument(key, value)


def _named_tasks(settings: Any) -> Iterator[str]:
    """The values of every `task` among some options, in their configs too."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if str(key).rpartition(".")[2] == "task" and isinstance(value, str):
            yield value
        if key in ("data", "class_path") and str(value).rpartition(".")[2] == "SegmentationFolders":
            yield "segmentation"
        yield from _named_tasks(configs.read(value) if key == "config" else value)


def _class_path(options: dict[str, Any]) -> str:
    model = options.get("model") or ("config" in options and configs.read(options["config"]).get("model"))
    return str(model.get("class_path") if isinstance(model, dict) else model)


def _class_name(options: dict[str, Any]) -> str:
    return _class_path(options).rpartition(".")[2]


def _default_task(options: dict[str, Any]) -> str:
    path = _class_path(options)
    try:
        return resolve_name(path if "." in path else f"lightning_da.methods.{path}").default_task
    except (AttributeError, ImportError, ValueError):  # The run itself says what is wrong.
        return "multiclass"
