"""Lets the pickles of version 0.1.0 load. They name classes by the private modules of that time.

Newer pickles name a class by its tag, so this table never grows.
"""

import importlib.machinery
from types import ModuleType
from typing import Any

# For each module that has gone, or has lost a class, the tags of its classes.
MOVED: dict[str, dict[str, str]] = {
    "_category.boxes": {"Regroup": "box.regroup"},
    "_category.custom_error": {"CustomError": "error.custom"},
    "_category.errors": {
        "Quadratic": "error.quadratic",
        "Product": "error.product",
        "BinaryCrossEntropy": "error.binary_cross_entropy",
        "Logistic": "error.logistic",
        "Softmax": "error.softmax",
        "Scaled": "error.scaled",
        "Mismatch": "error.mismatch",
    },
    "_category.faults": {
        "PartError": "PartError",
        "NonFiniteError": "NonFiniteError",
        "CompositionError": "CompositionError",
    },
    "_category.graph": {"Graph": "graph", "Node": "node", "Group": "group"},
    "_category.layers": {"Layer": "nnet.layer", "Sparse": "para.sparse"},
    "_category.levels": {"Levels": "para.idag", "Plan": "", "Tiles": ""},
    "_category.multigraph": {"Multigraph": "idag.multigraph"},
    "_category.nnet": {"Implementation": "Implementation"},
    "_category.optimizers": {
        "SGD": "optimizer.sgd",
        "Adam": "optimizer.adam",
        "Optax": "optimizer.optax",
    },
    "_category.para": {"Traced": "para.function"},
    "_category.plain": {"Plain": "learn.four_functions"},
    "_category.schedules": {
        "Cosine": "schedule.cosine",
        "Linear": "schedule.linear",
        "Exponential": "schedule.exponential",
        "Piecewise": "schedule.piecewise",
    },
    "_category.spaces": {"R": "space.real", "Set": "space.set", "Space": "Space"},
    "_training.trainer": {"Moment": ""},
    "learners._forest": {"Forest": ""},
    "para._embedding": {"Unequal": "error.unequal", "Index": "space.index"},
    "para._generators": {
        "Add": "para.add",
        "Copy": "para.copy",
        "Scale": "para.scale",
        "Bias": "para.bias",
        "Linear": "para.linear",
    },
    "para._sequences": {"Seq": "space.sequence", "Padded": "padded", "Stepwise": "error.stepwise"},
}


class Fields(list[Any]):
    """Stands in for a class with no tag: it keeps a tuple's fields, and drops anything else."""

    def __new__(cls, *fields: Any) -> "Fields":
        self = super().__new__(cls)
        self.extend(fields)
        return self


class Finder:
    """Imports each module of `MOVED`, or an empty one, and adds the classes that it once had."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if not name.startswith("paralearn.") or name.removeprefix("paralearn.") not in MOVED:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        run = spec.loader.exec_module

        def run_and_add(module: ModuleType) -> None:
            self.exec_module(module)
            run(module)

        spec.loader.exec_module = run_and_add  # type: ignore[method-assign]
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        tags = MOVED[module.__name__.removeprefix("paralearn.")]

        def find(name: str) -> type:
            if name not in tags:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            from ._base.registry import stock_class

            return stock_class(tags[name]) if tags[name] else Fields

        vars(module)["__getattr__"] = find
