"""The options that benchmarks share, and the Markdown tables that they print."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter


def parser_of(description, parts, quick="smaller sizes"):
    """`part` is a list of names, or None where all are wanted."""
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--part", choices=parts, action="append", help="only this part; it may be given again")
    parser.add_argument("--quick", action="store_true", help=quick)
    return parser


def print_head(*columns):
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
