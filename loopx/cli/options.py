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


def is_positional(field: Field[Any]) -> bool:
    return bool(field.metadata.get("positional"))


def is_many(field: Field[Any]) -> bool:
    """Whether the field holds a list, so that its option may be repeated."""
    return get_origin(field.type) is Annotated and get_origin(get_args(field.type)[0]) is tuple


def is_flag(field: Field[Any]) -> bool:
    """Whether the field's option takes no value."""
    return field.type in (bool, bool | None)


def flags(field: Field[Any]) -> str:
    """The option's spelling. A switch that may be left unset has two: `--name/--no-name`."""
    flag = spelling(field)
    if field.type == bool | None:
        return f"{flag}/--no-{flag.removeprefix('--')}"
    return flag


def described(field: Field[Any]) -> str:
    """The option's help, with its default and whether it is required or repeatable."""
    text: str = field.metadata["help"]
    if field.default is MISSING:
        return f"{text} [required]"
    if field.default not in (None, (), False):
        text += f" [default: {field.default}]"
    if is_many(field):
        text += " [repeatable]"
    return text


class Parser(OptionParser):
    """Reads an operation's arguments as text. `Session.run` converts them, the same way for every door.

    Importing typer would take a third of a command's time, and argparse refuses values that start with `-`.
    """

    def __init__(self, operation: Operation[Any, Any, Any]) -> None:
        super().__init__(SUPPRESS_USAGE, add_help_option=False)
        self.operation = operation
        self.positionals: list[Field[Any]] = []
        # The spelling of each option that takes one value, by field name.
        self.single_valued = {"format": "--format"}
        self.add_option("-h", "--help", action="store_true")
        self.add_option("--format", action="append")
        for field in (*own_fields(operation), *common_fields(operation)):
            self._add_field(field)

    def _add_field(self, field: Field[Any]) -> None:
        """Every option collects all its values, so that a second one is noticed and not dropped."""
        if is_positional(field):
            self.positionals.append(field)
            return
        if not is_many(field):
            self.single_valued[field.name] = flags(field)
        if not is_flag(field):
            self.add_option(flags(field), dest=field.name, action="append")
            return
        on, _, off = flags(field).partition("/")
        self.add_option(on, dest=field.name, action="append_const", const=True)
        if off:
            self.add_option(off, dest=field.name, action="append_const", const=False)

    def read(self, args: list[str]) -> Values:
        """The values that were given, by field name, with `format` and `help` among them."""
        options, words = self.parse_args(args)
        values = {name: value for name, value in vars(options).items() if value is not None}
        for field in self.positionals:
            if not words:
                break
            if is_many(field):
                values[field.name] = words
                words = []
            else:
                values[field.name] = words.pop(0)
        if "help" in values:
            return values

        for name in self.single_valued.keys() & values.keys():
            if len(set(values[name])) > 1:
                self.error(f"{self.single_valued[name]} takes one value, and was given several that differ")
            values[name] = values[name][0]
        if "goal" in values and "goal_id" in values and values["goal"] != values["goal_id"]:
            self.error("GOAL and --goal-id name different goals")
        if words and " " in words[0]:
            self.error(f"Got an unexpected extra argument ({words[0]}); it needs an option before it")
        if words:
            self.error(f"Got an unexpected extra argument ({words[0]}); quote text that has spaces")
        required = [field for field in own_fields(self.operation) if field.default is MISSING]
        missing = [spelling(field) for field in required if field.name not in values]
        if missing:
            self.error(f"Missing {', '.join(missing)}")
        return values

    def _match_long_opt(self, opt: str) -> str:
        """Refuse abbreviations, since a later release's new option would change what one means."""
        if not self.has_option(opt):
            from difflib import get_close_matches

            message = f"No such option: {opt}"
            similar = get_close_matches(opt, self._long_opt, 2)
            if similar:
                message += f" (perhaps {' or '.join(similar)})"
            self.error(message)
        return opt

    def error(self, msg: str) -> NoReturn:
        """Raise a usage error, where optparse would print and exit."""
        hint = f"See `loopx {self.operation.name} --help`."
        raise UsageError("invalid_usage", f"{msg[0].upper()}{msg[1:]}.", hint)
