"""The closed-form methods on the twelve Office-Caltech10 SURF tasks: `python -m benchmarks.surf DATA_ROOT`."""

import json
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from lightning_da.datamodules import OfficeCaltech10
from lightning_da.shallow import JDA, JGSA, TCA

ESTIMATORS = {
    "No adaptation": None,
    "TCA": TCA(),
    "TCA, linear kernel": TCA(kernel="linear"),
    "JDA": JDA(),
    "JDA, linear kernel": JDA(kernel="linear"),
    "JGSA": JGSA(),
}


def whole_domain(root: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    (batch,) = OfficeCaltech10(root, name, name, features="surf", eval_batch_size=10_000).predict_dataloader()
    return batch.x.numpy(), batch.y.numpy()


if __name__ == "__main__":
    domains = {name[0].upper(): whole_domain(sys.argv[1], name) for name in OfficeCaltech10.domains}
    results: dict[str, dict[str, float]] = {name: {} for name in ESTIMATORS}
    for name, estimator in ESTIMATORS.items():
        for source, target in permutations(domains, 2):
            if estimator is None:
                fitted = KNeighborsClassifier(1).fit(*domains[source])
            else:
                fitted = estimator.fit(*domains[source], domains[target][0])
            results[name][f"{source}→{target}"] = round(100 * fitted.score(*domains[target]), 2)
        print(name, np.mean(list(results[name].values())).round(2), flush=True)
    (Path(__file__).parent / "results/surf.json").write_text(json.dumps(results, ensure_ascii=False) + "\n", "utf-8")
