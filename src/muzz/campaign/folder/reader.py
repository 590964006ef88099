"""Reads a campaign's folder. It locks and writes nothing, so the campaign may be running."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from muzz.campaign.doubts import combined_doubts
from muzz.campaign.events import Totals
from muzz.campaign.folder import layout
from muzz.campaign.folder.coverage import FileCoverage, read_coverage
from muzz.campaign.folder.finding_store import Filed, read_findings, read_unconfirmed
from muzz.campaign.folder.layout import Sample, SharedLine, State
from muzz.campaign.folder.queue import Entry, read_queue
from muzz.campaign.suite.verdicts import TestResult, judge_suite, judge_tests
from muzz.campaign.verdict import Verdict, judge, not_rechecked
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.findings.identifiers import listed_as
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.symbols.symbolizer import Location


@dataclass(frozen=True)
class Campaign:
    """All that a campaign's folder holds. Paths start with `out`, as it was given."""

    out: Path
    state: State
    """The state of the fuzzer that was active last, for its program, target and settings."""
    totals: Totals
    """Summed over all fuzzers, sessions and workers that ran the latest build."""
    verdict: Verdict
    findings: list[Filed[Finding]]
    """In the order in which they were found, without those that are ignored."""
    unconfirmed: list[Filed[Unconfirmed]]
    ignored: list[Filed[Finding]]
    """Findings and unconfirmed failures that do not count towards the verdict."""
    unused_ignores: list[str]
    """The ids of --ignore that no failure in the campaign has."""
    unchecked: list[Filed[Finding]]
    """Those of `findings` that only an earlier build has shown, and this one has not ruled out."""
    fixed: list[Filed[Finding]]
    """Findings that a later build of the program no longer showed."""
    corpus: list[Entry]
    history: list[Sample]
    shared_lines: list[SharedLine]
    notices: list[str]
    instances: list[Path]
    """The folders of the fuzzers that ran the latest build of their program."""
    tests: list[TestResult] | None = None
    """Given after `muzz test`."""

    @cached_property
    def coverage(self) -> list[FileCoverage]:
        """What ran of each source file. This is slow for a large program, so it is read on use."""
        current = (each for each in self.findings if each not in self.unchecked)
        return read_coverage(self.instances, [each.item for each in current])


def read_campaign(out: Path, ignore: Sequence[str] | None = None) -> Campaign:
    """Raises `MuzzError` if `out` is not a campaign's folder that we can read.

    `ignore` takes the place of the ids that the last session was given.
    """
    layout.check_format(out)
    # A running campaign saves its totals before each finding. Findings are read first, so that no
    # finding comes from a run that the totals do not count yet.
    damage: list[str] = []

    def on_damage(_: Path, error: MuzzError) -> None:
        damage.append(str(error))

    findings = read_findings(out / layout.FINDINGS, on_damage)
    standing = {filed.item.id for filed in findings}
    unconfirmed = read_unconfirmed(out / layout.UNCONFIRMED, on_damage)
    fixed = read_findings(out / layout.FIXED, lambda *_: None)
    every = layout.read_states(out)
    corpus = [entry for each in every for entry in read_queue(each)]
    last = [State(program="", digest="", target=Target()), *every.values()][-1]
    # A fuzzer that last ran another build says nothing about this one.
    instances = [each for each, state in every.items() if state.build == last.build]
    states = [every[each] for each in instances] or [last]
    doubts = combined_doubts([state.doubts for state in states])
    doubts.texts += damage
    totals = Totals(corpus=len(corpus), threaded_corpus=sum(entry.threaded for entry in corpus))
    for state in states:
        totals.add_effort(state.totals)
        totals.add_reach(state.totals)

    notices = list(dict.fromkeys(text for state in states for text in state.notices))
    if states[-1].tests is not None:
        shown = {name for test in states[-1].tests for name in test.failures}
        if others := len(standing - shown):
            notices.append(
                f"{out / layout.FINDINGS} also keeps {others:,} of an earlier search's findings, "
                "which this search left out or could not recheck."
            )
        findings = [each for each in findings if each.item.id in shown]
        unconfirmed = [each for each in unconfirmed if each.item.finding.id in shown]

    listed = states[-1].ignored if ignore is None else ignore
    unconfirmed = [each for each in unconfirmed if each.item.finding.id not in standing]
    failures = [*findings, *(Filed(each.item.finding, each.path) for each in unconfirmed)]
    used = {each.item.id: listed_as(each.item, listed) for each in failures}
    left_out = {*filter(used.get, used), *states[-1].undetected}
    ignored = [each for each in failures if each.item.id in left_out]
    findings = [each for each in findings if each.item.id not in left_out]
    unconfirmed = [each for each in unconfirmed if each.item.finding.id not in left_out]
    unchecked = [f for f in findings if last.digest not in ("", f.item.origin.digest)]
    waiting = [each for each in unchecked if each.item.id in last.awaiting_recheck]
    doubts.texts += [not_rechecked(each.item.id) for each in waiting]
    findings = [each for each in findings if each not in waiting]
    reported_as = _first_ids(findings) | _first_ids(ignored)
    findings = [each for each in findings if reported_as[each.item.id] == each.item.id]
    ignored = [each for each in ignored if reported_as[each.item.id] == each.item.id]
    campaign = Campaign(
        out=out,
        state=states[-1],
        totals=totals,
        verdict=judge(
            totals,
            doubts,
            [each.item for each in findings],
            [each.item for each in unconfirmed],
            ignored=[each.item for each in ignored],
            claim=last.claim,
        ),
        findings=findings,
        unconfirmed=unconfirmed,
        ignored=ignored,
        unused_ignores=[name for name in listed if not any(name in each for each in used.values())],
        fixed=[each for each in fixed if each.item.id not in standing],
        corpus=corpus,
        history=max(states, key=lambda state: state.elapsed).history,
        instances=instances,
        unchecked=[each for each in unchecked if each not in waiting],
        shared_lines=_shared_lines(instances, [each.item for each in failures]),
        notices=notices,
    )
    tests = states[-1].tests
    return campaign if tests is None else _with_tests(campaign, tests, reported_as)


def _first_ids(findings: list[Filed[Finding]]) -> dict[str, str]:
    """The id that each is reported under. Races that proved to be one have that of the first."""
    ids, by_mark = dict[str, str](), dict[str, str]()
    for each in (filed.item for filed in findings):
        marks = each.identity.marks if each.kind == "race" else ()
        ids[each.id] = next(filter(None, map(by_mark.get, marks)), each.id)
        for mark in marks:
            by_mark.setdefault(mark, ids[each.id])
    return ids


def _with_tests(
    campaign: Campaign, states: list[layout.TestState], reported_as: dict[str, str]
) -> Campaign:
    """After `muzz test` the verdict comes from the tests, and the coverage from their programs."""
    renamed = ([*dict.fromkeys(reported_as.get(n, n) for n in each.failures)] for each in states)
    tests = judge_tests(
        [msgspec.structs.replace(s, failures=ids) for s, ids in zip(states, renamed, strict=True)],
        {each.item.id: each.item for each in campaign.findings},
        {each.item.finding.id: each.item for each in campaign.unconfirmed},
        {each.item.id: each.item for each in campaign.ignored},
    )
    programs = sorted((campaign.out / layout.DEFAULT_NAME / layout.PROGRAMS).glob("*"))
    return replace(campaign, tests=tests, verdict=judge_suite(tests), instances=programs)


def _shared_lines(instances: list[Path], failures: list[Finding]) -> list[SharedLine]:
    """The user's own. A use after free has run in the other order too, which ended the run."""
    files = [each / layout.SHARING for each in instances if (each / layout.SHARING).exists()]
    lines = [line for file in files for line in layout.read_json(file, list[SharedLine])]
    turned = {
        (Path(each.root, stack.place.file), stack.place.line)
        for each in failures
        if [stack.label for stack in each.stacks[1:2]] == ["freed"]
        and each.stacks[0].thread != each.stacks[1].thread
        for stack in each.stacks[:2]
    }
    return [
        msgspec.structs.replace(each, tried=True)
        if (Path(each.file), each.line) in turned
        else each
        for each in layout.distinct_lines(lines)
        if Location(file=each.file).own
    ]
