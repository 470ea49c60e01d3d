"""An installer's command line, as its options and its other words."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rldoctor.readers.specs.shell_grammar import Word

# The options that take a value. Any other is taken to stand alone.
PIP_OPTIONS = frozenset(
    """
    -r --requirement --requirements -c --constraint --constraints -e --editable -i --index-url --extra-index-url -f
    --find-links --index --default-index -t --target --prefix --root --src -p --python --timeout --default-timeout
    --retries --trusted-host --cache-dir --no-binary --only-binary --upgrade-strategy --index-strategy --progress-bar
    -C --config-settings --config-setting --global-option --install-option --use-feature --use-deprecated --proxy --cert
    --log --platform --python-version --python-platform --root-user-action --torch-backend --link-mode --prerelease
    --resolution --override --overrides --exclude-newer --extra --group --no-group --with --without --only -E --extras
    --project --directory --no-install-package --no-build-isolation-package --reinstall-package --exists-action -P
    --upgrade-package --resume-retries --build-constraint --keyring-provider --package -w --wheel-dir
    """.split()  # noqa: SIM905
)
CONDA_OPTIONS = frozenset(["-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file", "--solver", "--clone"])
SYSTEM_OPTIONS = frozenset(["-o", "--option", "-t", "--target-release", "--virtual", "--repository"])


@dataclass(frozen=True)
class Option:
    flag: str
    value: Word


@dataclass
class Arguments:
    plain: list[Word] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)

    def has(self, *flags: str) -> bool:
        return any(option.flag in flags for option in self.options)

    def values(self, *flags: str) -> list[Word]:
        return [option.value for option in self.options if option.flag in flags]


def split_arguments(words: list[Word], with_value: frozenset[str]) -> Arguments:
    arguments = Arguments()
    rest = iter(words)
    for word in rest:
        if word.text.startswith("--"):
            arguments.options.append(_long_option(word, rest, with_value))
        elif word.text.startswith("-"):
            arguments.options += _short_options(word, rest, with_value)
        else:
            arguments.plain.append(word)
    return arguments


def _long_option(word: Word, rest: Iterator[Word], with_value: frozenset[str]) -> Option:
    """Reads `--flag` or `--flag=value`. A value that it needs and lacks is taken from `rest`."""
    flag, _, attached = word.text.partition("=")
    value = Word(attached, word.line)
    if flag in with_value and not attached:
        value = next(rest, value)
    return Option(flag, value)


def _short_options(word: Word, rest: Iterator[Word], with_value: frozenset[str]) -> list[Option]:
    """Reads a word of short options, which may be run together, as in -Ur requirements.txt."""
    options = []
    nothing = Word("", word.line)
    for end, letter in enumerate(word.text[1:], 2):
        flag = f"-{letter}"
        if flag in with_value:
            attached = word.text[end:]
            value = Word(attached, word.line) if attached else next(rest, nothing)
            options.append(Option(flag, value))
            break
        options.append(Option(flag, nothing))
    return options
