"""What the parts of a model have in common: options, a look at the data, and a stored form."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

from tf_mtree.errors import InputError


class UnknownPart(InputError):
    """A stored part whose class is not registered."""


class Part:
    """The base class of embedders, encoders and heads.

    A part's public attributes are its options, and the arguments of its constructor. A dataclass
    is the shortest way to write one. To be loaded again, it has to be registered with
    `keras.saving.register_keras_serializable`, as a layer has.
    """

    def adapt(self, data: Iterable[Any]) -> None:
        """Looks at the training data before any layer is made, and refuses unfit options."""

    def get_config(self) -> dict[str, Any]:
        """The options, as values that JSON can hold."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """The reverse of `get_config`."""
        return cls(**config)


def misplaced(option: str, need: str, off: Any) -> InputError:
    """The error for an option that is on without what it needs. `off` turns it off."""
    return InputError(f"{option} needs {need}. Set it to {str(off).lower()}.")


def stored(value: Any) -> Any:
    """Returns a part or a cell as its registered name and config, and any other value as it is."""
    if not hasattr(value, "get_config"):
        return value
    kind = type(value)
    if kind.__module__.startswith("tf_mtree."):
        name = f"tf_mtree>{kind.__name__}"
    else:
        import keras

        name = keras.saving.get_registered_name(kind)
    config = value.get_config()
    if not isinstance(value, Part):
        config.pop("name", None)  # Keras numbers a layer's name by what the process made before.
    try:
        config = json.loads(json.dumps(config, default=lambda array: array.tolist()))
    except AttributeError:
        cause = f"{kind.__name__} has an option that JSON cannot hold. Write its `get_config`."
        raise InputError(cause) from None
    return {"registered_name": name, "config": config}


def restored(value: Any, own: Iterable[type] = ()) -> Any:
    """The reverse of `stored`, which imports nothing that a file names.

    Args:
        value: What `stored` gave.
        own: Classes of this package, to be found without Keras.
    """
    if not isinstance(value, Mapping):
        return value
    name = value["registered_name"]
    kind: Any = {f"tf_mtree>{kind.__name__}": kind for kind in own}.get(name)
    if kind is None:
        import keras

        kind = keras.saving.get_registered_object(name)
    if kind is None:
        raise UnknownPart(
            f"the model has a part of your own, {name!r}. In Python, first import the module "
            "that registers it with `keras.saving.register_keras_serializable`."
        )
    return kind.from_config(dict(value["config"]))


def fresh(value: Any) -> Any:
    """Returns an unbuilt copy of a part or a cell, from its config. Any other value stays."""
    return (
        type(value).from_config(stored(value)["config"]) if hasattr(value, "get_config") else value
    )
