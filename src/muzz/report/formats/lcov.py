"""Line and function coverage as an lcov tracefile, which `genhtml` and coverage services read."""

from collections import Counter
from collections.abc import Iterator

from muzz.campaign.folder.coverage import FileCoverage
from muzz.campaign.folder.reader import Campaign
from muzz.errors import MuzzError
from muzz.report.printable import one_line


def render(campaign: Campaign) -> str:
    """The user's files. A count is 1 or 0, since the search keeps no totals for a line."""
    files = [file for file in campaign.coverage if not file.system]
    if not files:
        raise MuzzError(
            f"{campaign.out} holds no line coverage. Resume the campaign with `muzz fuzz`, "
            "without --mode, and it will be recorded."
        )
    return "".join(f"{one_line(line)}\n" for file in files for line in _record(file))


def _record(file: FileCoverage) -> Iterator[str]:
    yield "TN:"
    yield f"SF:{file.path}"
    # lcov knows a function by its name alone, and a comma would end that name.
    uses = Counter(name for _, name in file.functions)
    functions = [
        (line, (name if uses[name] == 1 else f"{name}:{line}").replace(",", " comma"), reach)
        for (line, name), reach in sorted(file.functions.items())
    ]
    yield from (f"FN:{line},{name}" for line, name, _ in functions)
    yield from (f"FNDA:{bool(reach):d},{name}" for _, name, reach in functions)
    yield f"FNF:{len(functions)}"
    yield f"FNH:{file.functions_run}"
    yield from (f"DA:{line},{bool(reach):d}" for line, reach in sorted(file.lines.items()))
    yield f"LF:{len(file.lines)}"
    yield f"LH:{file.lines_run}"
    yield "end_of_record"
