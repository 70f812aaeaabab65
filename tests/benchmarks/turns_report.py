"""Prints the figures of `turns`."""

from tests.benchmarks.meters import against

ROWS = {
    "alone": {
        "p50, ms": "p50_ms",
        "p99, ms": "p99_ms",
        "until the first model request, ms": "first_request_ms",
    },
    "together": {
        "turns a second": "turns_a_second",
        "  until follow-ups are over": "turns_a_second_with_follow_ups",
        "p50, ms": "p50_ms",
        "p99, ms": "p99_ms",
    },
}
COSTS = {
    "history events": "history_events",
    "  with follow-ups": "history_events_with_follow_ups",
    "SQL statements": "sql_statements",
    "resident memory, MB": "resident_mb",
}


def workload(kind, by_name, width):
    for phase in next(iter(by_name.values())):
        columns = [each[phase] for each in by_name.values()]
        title = f"{kind}, {1 if phase == 'alone' else width} at once, {columns[0]['turns']} turns"
        print(f"\n{title:<36}" + "".join(f"{name:>13}" for name in by_name))
        for label, key in (ROWS[phase] | COSTS).items():
            _row(label, [each[key] for each in columns])
        _row("CPU ms a turn", [sum(each["cpu_ms"].values()) for each in columns])
        for process in columns[0]["cpu_ms"]:
            _row(f"  {process}", [each["cpu_ms"][process] for each in columns])


def statements(name, tally):
    print(f"\nStatements in a turn of {name}")
    for statement, calls in tally.statements.most_common():
        print(f"{calls / len(tally.timings):7.2f}  {statement[:150]}")


def kills(by_name):
    print("\nSIGKILL in mid-tool")
    for name, outcome in by_name.items():
        fate = "finished by itself after" if outcome["finished_by_itself"] else "had not gone on after"
        print(f"{name:<13} {fate} {outcome['seconds']:.0f} s; effects in the end: {outcome['effects']}")


def targets(workloads):
    print()
    for kind, by_name in workloads.items():
        # A turn that writes also makes a git commit, which no peer does, so it has no target against them.
        rival = "pydantic-ai" if kind == "read" else None
        if ratio := _ratio(by_name, "retinue", rival, "alone", "p50_ms"):
            against("read: median turn against Pydantic AI", f"{ratio:.2f}", "<= 1.0", ratio <= 1)
        if ratio := _ratio(by_name, "retinue", rival, "together", "turns_a_second"):
            against("read: throughput against Pydantic AI", f"{ratio:.2f}", ">= 1.0", ratio >= 1)
        if ratio := _ratio(by_name, "retinue-on", "retinue", "alone", "p50_ms"):
            against(f"{kind}: memory and enrichment on against off", f"{ratio:.2f}", "<= 1.3", ratio <= 1.3)


def _ratio(by_name, one, other, phase, key):
    both = all(phase in by_name.get(name, ()) for name in (one, other))
    return both and by_name[one][phase][key] / by_name[other][phase][key]


def _row(label, values):
    print(f"{label:<36}" + "".join(f"{value:>13.1f}" for value in values), flush=True)
