/** The results of a run of tests, alone or beside another run's. Cases are matched by their names. */

import type { CheckResult } from "@retinue/client/api/sessions/v1/agent_tests_pb.js";
import type { CaseResult, Evaluation } from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { CircleCheck, CircleX } from "lucide-react";
import { Fragment, useState } from "react";
import { useRead } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Badge } from "~/ui/controls";
import { millisecondsOf, sentence } from "~/ui/format";
import { Scroller, Split } from "~/ui/Page";
import { Notice, Problem } from "~/ui/states";
import { NoResults } from "./Backtest";
import { CaseList } from "./CaseList";
import { runPath, subjectOf, useResults, useRun, Verdict, Verdicts } from "./runs";
import { Aspect, Diverged, Reports, SideHeadings } from "./Sides";

/** For each run that is shown, the case's repeats. The run of the page comes last. */
interface Case {
  name: string;
  sides: CaseResult[][];
}

const passes = (repeats: CaseResult[]) => repeats.filter((each) => each.verdict === "passed").length;
const passRate = (repeats: CaseResult[] = []) => passes(repeats) / repeats.length;
/** How the share of passes has changed. It is 0 unless both runs have the case. */
const gain = ({ sides: [before, after] }: Case) => passRate(after) - passRate(before) || 0;

export function TestRun({ run, results }: { run: Evaluation; results: CaseResult[] }) {
  const parameter = useParameters();
  const against = parameter("against");
  const other = useRun(against);
  const otherResults = useResults(other.data);
  if (!results.length) return <NoResults run={run} />;
  const compared = other.data && otherResults.data && { run: other.data, results: otherResults.data };
  const cases = casesOf(compared ? [compared.results, results] : [results]);
  const chosen = cases.find((each) => each.name === parameter("case"));
  const shown = chosen ?? cases[0];
  const labels = [...(compared ? [labelOf(compared.run)] : []), `${subjectOf(run)}, this run`];
  const list = (
    <CaseList
      cases={cases}
      entryOf={(each) => ({
        href: runPath(run, { against, case: each.name }),
        title: each.name,
        isCurrent: each === shown,
        details: <Outcomes of={each} />,
      })}
    />
  );
  return (
    <>
      <div className="toolbar">
        <OtherRun run={run} against={against} />
        {compared && (
          <>
            <Verdicts run={compared.run} /> <span className="muted">→</span>
          </>
        )}
        <Verdicts run={run} />
        <Problem error={other.error ?? otherResults.error} />
      </div>
      <Split
        list={list}
        detail={shown && <Details key={`${shown.name} ${labels}`} of={shown} labels={labels} />}
        shows={chosen ? "detail" : "list"}
        back={{ title: "All cases", href: runPath(run, { against }) }}
      />
    </>
  );
}

/** Those that got worse come first, and then those that fail. */
function casesOf(runs: CaseResult[][]): Case[] {
  const byName = new Map<string, Case>();
  runs.forEach((results, side) => {
    for (const result of results) {
      const found = byName.get(result.name) ?? { name: result.name, sides: runs.map(() => []) };
      found.sides[side]?.push(result);
      byName.set(result.name, found);
    }
  });
  const fails = ({ sides }: Case) => Number(passRate(sides.at(-1)) < 1);
  return [...byName.values()].sort(
    (a, b) => Math.min(gain(a), 0) - Math.min(gain(b), 0) || fails(b) - fails(a) || gain(b) - gain(a),
  );
}

function labelOf(run: Evaluation): string {
  const time = new Date(millisecondsOf(run.createTime));
  return `${subjectOf(run)}, ${time.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}`;
}

function OtherRun({ run, against }: { run: Evaluation; against: string }) {
  const agent = run.request?.agent.split("@")[0];
  const { data } = useRead(["evaluations", agent, "to compare"], (client) =>
    client.evaluations.listEvaluations({ agent, kind: "test" }),
  );
  return (
    <select
      aria-label="Compare with"
      value={against}
      onChange={(event) => setParameters({ against: event.target.value })}
    >
      <option value="">{against ? "Compare with no other run" : "Compare with another run…"}</option>
      {data?.evaluations.map(
        (each) =>
          each.id !== run.id && (
            <option key={each.id} value={each.id}>
              {labelOf(each)}
            </option>
          ),
      )}
    </select>
  );
}

function Outcomes({ of }: { of: Case }) {
  return (
    <>
      {of.sides.map((repeats, side) => (
        <Fragment key={side}>
          {side > 0 && <small>→</small>}
          <Outcome repeats={repeats} />
        </Fragment>
      ))}
      {gain(of) !== 0 && <small>{gain(of) > 0 ? "better" : "worse"}</small>}
    </>
  );
}

function Outcome({ repeats }: { repeats: CaseResult[] }) {
  if (repeats.length < 2)
    return repeats[0] ? <Verdict verdict={repeats[0].verdict} /> : <Badge>Not run</Badge>;
  const rate = passRate(repeats);
  return (
    <Badge tone={rate === 1 ? "success" : rate ? "warning" : "danger"}>
      {passes(repeats)} of {repeats.length} passed
    </Badge>
  );
}

function Details({ of, labels }: { of: Case; labels: string[] }) {
  const [chosen, setChosen] = useState<Record<number, number>>({});
  const shown = of.sides.map(
    (repeats, side) =>
      repeats.find((each) => each.index === chosen[side]) ??
      repeats.find((each) => each.verdict !== "passed") ??
      repeats[0],
  );
  const turns = Math.max(...shown.map((each) => each?.turns.length ?? 0));
  return (
    <Scroller label="The case's results">
      <div className="padded stack sides">
        <div className="row wrap">
          <h2>{of.name}</h2>
          <Outcomes of={of} />
        </div>
        <SideHeadings labels={labels} />
        <Aspect title="Checks" labels={labels} sides={shown}>
          {({ index, problem, diverged, checks }, side) => (
            <>
              {(of.sides[side]?.length ?? 0) > 1 && (
                <select
                  aria-label={`Repeat of ${labels[side]}`}
                  value={index}
                  onChange={(event) => setChosen({ ...chosen, [side]: Number(event.target.value) })}
                >
                  {of.sides[side]?.map((each, at) => (
                    <option key={each.index} value={each.index}>
                      Repeat {at + 1}: {each.verdict}
                    </option>
                  ))}
                </select>
              )}
              {problem && <Notice tone="warning">{sentence(problem)}</Notice>}
              {diverged && <Diverged call={diverged} because="no stub matches it" />}
              {checks.map((check, at) => (
                <Check key={at} check={check} />
              ))}
            </>
          )}
        </Aspect>
        {Array.from({ length: turns }, (_, turn) => (
          <Fragment key={turn}>
            {turns > 1 && <p className="divider">Turn {turn + 1}</p>}
            <Reports labels={labels} reports={shown.map((each) => each?.turns[turn])} />
          </Fragment>
        ))}
      </div>
    </Scroller>
  );
}

function Check({ check: { check, passed, detail, modelJudged, judge } }: { check: CheckResult }) {
  return (
    <div className={passed ? "test-check success" : "test-check danger"}>
      {passed ? <CircleCheck role="img" aria-label="Passed" /> : <CircleX role="img" aria-label="Failed" />}
      <div className="grow">
        <p className="prose">{check}</p>
        <small className="prose">
          {[modelJudged && `Model-judged by ${judge}.`, detail].filter(Boolean).join(" ")}
        </small>
      </div>
    </div>
  );
}
