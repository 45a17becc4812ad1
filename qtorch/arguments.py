"""Checking a constructor's arguments against their annotations, with messages that name the setting."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import PydanticKnownError

from qtorch.checks import MAX_WIRES, suggestion

P = ParamSpec("P")
T = TypeVar("T")


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):  # Python counts True as 1, but `layers=true` is a slip.
        raise PydanticKnownError("float_type")
    return value


Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, le=2**32 - 1)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_truth_value)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]

# These multiply a model's size in Python objects, which no check of its tensors would see in time.
Wires = Annotated[Count, Field(le=MAX_WIRES)]
Layers = Annotated[Count, Field(le=10_000)]
Rounds = Annotated[Count, Field(le=1000)]

_DEMANDS = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("list_type", "is_instance_of", "sequence_str"), "a list in square brackets"),
    "greater_than": "above {gt:,g}",
    "greater_than_equal": "at least {ge:,g}",
    "less_than": "below {lt:,g}",
}
"""What each of pydantic's error types asks of a value"""


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` check and convert each argument annotated with `bool`, `Literal` or `Annotated`.

    Lists of these, and their unions with None, count too. Other arguments pass as they are.
    """
    signature = inspect.signature(function)
    annotations = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if _is_constrained(parameter.annotation)
    }

    @wraps(function)
    def with_checks(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError:
            return function(*args, **kwargs)  # Python's own error names the function.
        for name in annotations:
            if name in call.arguments:
                call.arguments[name] = check(name, call.arguments[name], annotations[name])
        return function(*call.args, **call.kwargs)

    return with_checks


def check(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the type `annotation`. Raises a ValueError that names the setting if it does not fit."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
    wrong, bounds = fault["input"], fault.get("ctx", {})
    if fault["type"] == "less_than_equal":
        raise ValueError(f"{name} is {wrong}, and the limit is {bounds['le']:,}.")
    if fault["type"] == "literal_error":
        choices = _choices(annotation)
        near = suggestion(str(wrong), choices)
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {wrong!r}.{near}")
    if demand := _DEMANDS.get(fault["type"]):
        raise ValueError(f"{name} must be {demand.format(**bounds)}, not {wrong!r}.")
    raise ValueError(f"{name} cannot be {wrong!r}. {fault['msg']}.")


@cache
def _adapter(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation)


def _is_constrained(annotation: Any) -> bool:
    if annotation is bool or get_origin(annotation) in (Annotated, Literal):
        return True
    return any(map(_is_constrained, get_args(annotation)))


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    return [choice for member in get_args(annotation) for choice in _choices(member)]
