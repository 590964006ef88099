"""The report as SARIF 2.1.0, for code scanning and editors."""

import json
import os
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from muzz.campaign.folder.reader import Campaign
from muzz.findings.kinds import KINDS, gravity
from muzz.findings.model import Finding, Frame, Stack, Step, Wait, thread_label
from muzz.report import overview, wording
from muzz.report.printable import one_line
from muzz.report.tests import as_json

Json = dict[str, Any]

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
MAX_FRAMES = 32
"""Of each stack. A runaway recursion has thousands, and services limit the size of an upload."""
_ROOT = "SRCROOT"


def render(campaign: Campaign) -> str:
    """The report, in ASCII. Paths start from the repository that holds the working folder."""
    here = Path.cwd()
    root = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    results = [
        _Result(filed.item, root).build(filed.path) for filed in overview.gravest_first(campaign)
    ]
    results += [
        _Result(filed.item.finding, root).build(filed.path, doubt=filed.item.reason)
        for filed in campaign.unconfirmed
    ]
    results += [
        _Result(filed.item, root).build(filed.path) | {"suppressions": [{"kind": "external"}]}
        for filed in campaign.ignored
    ]
    reasons = campaign.verdict.reasons
    notes = [{"level": "error", "message": _message(text)} for text in reasons]
    notes += [{"level": "note", "message": _message(text)} for text in overview.caveats(campaign)]
    run = {
        "tool": {"driver": {"name": "muzz", "version": version("muzz"), "rules": _rules()}},
        "invocations": [{"executionSuccessful": not reasons, "toolExecutionNotifications": notes}],
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "results": results,
        "properties": overview.figures(campaign),
    }
    if campaign.tests is not None:
        run["properties"] = overview.figures(campaign) | {
            "tests": list(map(as_json, campaign.tests))
        }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}) + "\n"


def _rules() -> list[Json]:
    return [
        {
            "id": kind,
            "shortDescription": {"text": traits.meaning},
            "fullDescription": {"text": f"{traits.meaning}."},
            "help": {"text": "Run the finding again with `muzz replay FINDING -- PROGRAM`."},
            "defaultConfiguration": {"level": traits.level},
        }
        for kind, traits in KINDS.items()
    ]


def _message(text: str) -> Json:
    """In SARIF's plain text, `{0}` is a placeholder and `[text](target)` a link."""
    return {"text": one_line(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}


class _Result:
    """Writes one finding."""

    def __init__(self, finding: Finding, root: Path) -> None:
        self._finding = finding
        self._root = root
        self._artifacts: dict[str, Json] = {}

    def build(self, path: Path, doubt: str = "") -> Json:
        finding = self._finding
        sentences = [finding.summary, *wording.conditions(finding)]
        sentences += [f"It leads to {each.id}: {each.summary}" for each in finding.consequences]
        if doubt:
            sentences.insert(0, f"Unconfirmed. {doubt}")
        # GitHub refuses a whole file for one result that has no location.
        place = finding.place if finding.place.file else Frame(file=finding.origin.program)
        stacks = [stack for stack in finding.stacks if stack.frames]
        result = {
            "ruleId": finding.kind,
            "ruleIndex": gravity(finding.kind),
            "level": "note" if doubt else KINDS[finding.kind].level,
            "message": _message(" ".join(sentences)),
            "locations": [self._location(place)],
            "relatedLocations": [
                self._location(stack.place, wording.stack_title(stack)) | {"id": number}
                for number, stack in enumerate(stacks, 1)
                if stack.place.file
            ],
            "stacks": [self._stack(stack) for stack in dict.fromkeys(stacks)],
            "partialFingerprints": {"muzzFinding/v1": finding.id},
            "properties": {"id": finding.id, "replay": wording.replay_command(path)},
        }
        if flows := self._thread_flows():
            result["codeFlows"] = [{"threadFlows": flows}]
        return result

    def _thread_flows(self) -> list[Json]:
        """One flow a thread. GitHub hides flows' names and order, so each message has both."""
        finding = self._finding
        events: list[Step | Wait] = [*wording.key_steps(finding), *finding.waits]
        flows = defaultdict(list)
        for order, event in enumerate(events, 1):
            text = f"Step {order}: {thread_label(event.thread)} {wording.deed(event)}"
            location = self._location(event.place, text)
            flows[event.thread].append({"location": location, "executionOrder": order})
        return [{"id": thread_label(thread), "locations": flow} for thread, flow in flows.items()]

    def _stack(self, stack: Stack) -> Json:
        frames = [entry for entry in wording.fold(stack) if isinstance(entry, Frame)]
        return {
            "message": _message(wording.stack_title(stack)),
            "frames": [{"location": self._location(frame)} for frame in frames[:MAX_FRAMES]],
        }

    def _location(self, frame: Frame, text: str = "") -> Json:
        location: Json = {"message": _message(text)} if text else {}
        if frame.file:
            physical = location["physicalLocation"] = {
                "artifactLocation": self._artifact(frame.file)
            }
            if frame.line > 0:
                physical["region"] = {"startLine": frame.line}
        if frame.function:
            location["logicalLocations"] = [{"name": one_line(frame.function), "kind": "function"}]
        return location

    def _artifact(self, file: str) -> Json:
        if file not in self._artifacts:
            path = Path(self._finding.root, file)
            if path.is_relative_to(self._root):
                file_uri = quote(os.fsencode(path.relative_to(self._root)))
            else:
                file_uri = quote(os.fsencode(file))
            outside = file_uri.startswith("/")
            self._artifacts[file] = (
                {"uri": f"file://{file_uri}"} if outside else {"uri": file_uri, "uriBaseId": _ROOT}
            )
        return self._artifacts[file]
