"""An operation's command line, derived from its request's fields."""

from dataclasses import MISSING, Field, fields
from optparse import SUPPRESS_USAGE, OptionParser
from typing import Annotated, Any, NoReturn, get_args, get_origin

from loopx.errors import UsageError
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation, spelling

Values = dict[str, Any]


def own_fields(operation: Operation[Any, Any, Any]) -> list[Field[Any]]:
    return list(fields(operation.request_type))


def common_fields(operation: Operation[Any, Any, Any]) -> list[Field[Any]]:
    return [Call.__dataclass_fields__[name] for name in common_options(operation)]


def is_many(declared: Field[Any]) -> bool:
    return get_origin(declared.type) is Annotated and get_origin(get_args(declared.type)[0]) is tuple


def is_flag(declared: Field[Any]) -> bool:
    return declared.type in (bool, bool | None)


def flags(declared: Field[Any]) -> str:
    """A switch that may be left unset can be turned either way."""
    flag = spelling(declared)
    return f"{flag}/--no-{flag[2:]}" if declared.type == bool | None else flag


def described(declared: Field[Any]) -> str:
    if declared.default is MISSING:
        return f"{declared.metadata['help']} [required]"
    default = f" [default: {declared.default}]" if declared.default not in (None, (), False) else ""
    return declared.metadata["help"] + default + (" [repeatable]" if is_many(declared) else "")  # type: ignore[no-any-return]


class Parser(OptionParser):
    """It converts nothing: an operation tidies its own request, whichever door that came through.

    Importing typer would take a third of a command's time, and argparse refuses values that start with `-`.
    """

    def __init__(self, operation: Operation[Any, Any, Any]) -> None:
        super().__init__(SUPPRESS_USAGE, add_help_option=False)
        self.operation = operation
        self.add_option("-h", "--help", action="store_true")
        self.add_option("--format", action="append")
        self.places: list[Field[Any]] = []
        self.single = {"format": "--format"}  # by field name, the options that take one value
        for each in (*own_fields(operation), *common_fields(operation)):
            if each.metadata.get("positional"):
                self.places.append(each)
                continue
            if not is_many(each):
                self.single[each.name] = flags(each)
            if not is_flag(each):
                self.add_option(flags(each), dest=each.name, action="append")
                continue
            for flag, meaning in zip(flags(each).split("/"), (True, False), strict=False):
                self.add_option(flag, dest=each.name, action="append_const", const=meaning)

    def read(self, args: list[str]) -> Values:
        """The values that were given, by field name, with `format` and `help` among them."""
        options, words = self.parse_args(args)
        values = {name: value for name, value in vars(options).items() if value is not None}
        for each in self.places:
            if words:
                values[each.name], words = (words, []) if is_many(each) else (words[0], words[1:])
        if "help" in values:
            return values
        for name in self.single.keys() & values.keys():
            if len(set(values[name])) > 1:
                self.error(f"{self.single[name]} takes one value, and was given several that differ")
            values[name] = values[name][0]
        if "goal" in values and values.get("goal_id", values["goal"]) != values["goal"]:
            self.error("GOAL and --goal-id name different goals")
        if words:
            self.error(f"Got an unexpected extra argument ({words[0]}); quote text that has spaces")
        required = (each for each in own_fields(self.operation) if each.default is MISSING)
        if missing := [spelling(each) for each in required if each.name not in values]:
            self.error(f"Missing {', '.join(missing)}")
        return values

    def _match_long_opt(self, opt: str) -> str:
        """No abbreviations: a later release's new option would change what one means."""
        if not self.has_option(opt):
            from difflib import get_close_matches

            near = get_close_matches(opt, self._long_opt, 2)
            self.error(f"No such option: {opt}" + (f" (perhaps {' or '.join(near)})" if near else ""))
        return opt

    def error(self, msg: str) -> NoReturn:
        hint = f"See `loopx {self.operation.name} --help`."
        raise UsageError("invalid_usage", f"{msg[0].upper()}{msg[1:]}.", hint)
