/** A backtest's report. The largest changes come first. */

import type { CaseResult, Evaluation, TurnReport } from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { ChartGantt, Hourglass, SearchX } from "lucide-react";
import { Link } from "wouter";
import { turnPath } from "~/conversation/sessions";
import { setParameters, useParameters } from "~/ui/address";
import { Code, Figures } from "~/ui/content";
import { cost, count, sentence, words } from "~/ui/format";
import { Scroller, Split } from "~/ui/Page";
import { Empty, Notice } from "~/ui/states";
import { CaseList } from "./CaseList";
import { isRunning, runPath, VERDICTS, Verdict, Verdicts } from "./runs";
import { Diverged, Reports, SideHeadings } from "./Sides";

const OPINIONS: Record<string, string> = {
  rerun: "The rerun is better",
  recorded: "The recorded answer is better",
  tie: "Neither is better",
};

export function Backtest({ run, results }: { run: Evaluation; results: CaseResult[] }) {
  const parameter = useParameters();
  const verdict = parameter("verdict");
  if (!results.length) return <NoResults run={run} />;
  const isSkipped = (each: CaseResult) => Number(each.verdict === "skipped");
  const listed = results
    .filter((each) => !verdict || each.verdict === verdict)
    .sort((a, b) => b.distance - a.distance || isSkipped(b) - isSkipped(a));
  const chosen = results.find((each) => String(each.index) === parameter("case"));
  const shown = chosen ?? listed[0];
  const list = (
    <>
      <div className="toolbar">
        <select
          aria-label="Verdict"
          className="grow"
          value={verdict}
          onChange={(event) => setParameters({ verdict: event.target.value, case: "" })}
        >
          <option value="">All turns, largest change first</option>
          {Object.keys(VERDICTS)
            .filter((each) => run.verdicts[each] || each === verdict)
            .map((each) => (
              <option key={each} value={each}>
                {words(each)} ({run.verdicts[each] ?? 0})
              </option>
            ))}
        </select>
      </div>
      <CaseList
        cases={listed}
        entryOf={(each) => ({
          href: runPath(run, { verdict, case: String(each.index) }),
          title: each.recorded?.message || `Turn ${each.recorded?.turn}`,
          isCurrent: each === shown,
          details: (
            <>
              <Verdict verdict={each.verdict} />
              <small className="truncate">{each.diverged?.tool ?? each.differences.join(", ")}</small>
            </>
          ),
        })}
      />
    </>
  );
  return (
    <>
      <div className={chosen ? "run-summary wide-only" : "run-summary"}>
        <Totals run={run} results={results} />
      </div>
      <Split
        list={list}
        detail={
          shown ? <Case key={shown.index} result={shown} /> : <Empty Icon={SearchX} title="No turn matches" />
        }
        shows={chosen ? "detail" : "list"}
        back={{ title: "All turns", href: runPath(run, { verdict }) }}
      />
    </>
  );
}

export function NoResults({ run }: { run: Evaluation }) {
  if (isRunning(run)) return <Empty Icon={Hourglass} title="Waiting for the first result" />;
  return (
    <Empty Icon={SearchX} title="There are no results">
      {run.cases
        ? "The run ended before any case did."
        : "No recorded turn matched. Turns of private sessions are never rerun."}
    </Empty>
  );
}

function Totals({ run, results }: { run: Evaluation; results: CaseResult[] }) {
  const compared = results.filter((each) => each.turns.length);
  const sides = [compared.map((each) => each.recorded?.report), compared.map((each) => each.turns[0])];
  const change = (
    read: (report: TurnReport) => number | bigint | undefined,
    format: (sum: number) => string,
  ) =>
    sides
      .map((reports) => reports.reduce((sum, report) => sum + Number(report ? read(report) : 0), 0))
      .map((sum) => (Number.isNaN(sum) ? "–" : format(sum)))
      .join(" → ");
  const opinions = (better: string) => results.filter((each) => each.judgement?.better === better).length;
  return (
    <Figures
      of={{
        Turns: (
          <span className="row wrap">
            <Verdicts run={run} />
          </span>
        ),
        "Model calls": change((report) => report.modelCalls, count),
        "Tokens in": change((report) => report.usage?.inputTokens ?? 0, count),
        "Tokens out": change((report) => report.usage?.outputTokens ?? 0, count),
        // Tokens without a price make the sum unknown.
        Cost: change(({ usage }) => (usage?.inputTokens ? usage.cost : 0), cost),
        "Model-judged":
          run.request?.judge &&
          `${opinions("rerun")} better, ${opinions("recorded")} worse, ${opinions("tie")} tied`,
      }}
    />
  );
}

function Case({ result }: { result: CaseResult }) {
  const { recorded, judgement, diverged, problem, turns } = result;
  const labels = ["Recorded", "Rerun"];
  return (
    <Scroller label="The turn, recorded and rerun">
      <div className="padded stack sides">
        <div className="row wrap">
          <h2>Turn {recorded?.turn}</h2>
          <Verdict verdict={result.verdict} />
          <small className="grow truncate">{recorded?.user}</small>
          {recorded && (
            <Link href={turnPath(recorded.session, recorded.turn)} className="button">
              <ChartGantt /> Inspect the recorded turn
            </Link>
          )}
        </div>
        {recorded?.message && <Code text={recorded.message} />}
        {problem && <Notice>It was skipped. {sentence(problem)}</Notice>}
        {diverged && <Diverged call={diverged} because="no recorded call matches it" />}
        {judgement && (
          <Notice tone="accent">
            <b>{OPINIONS[judgement.better] ?? "No opinion"}</b> (model-judged by {judgement.model}).{" "}
            {judgement.reason}
          </Notice>
        )}
        {recorded?.report && (
          <>
            <SideHeadings labels={labels} />
            <Reports labels={labels} reports={[recorded.report, turns[0]]} />
          </>
        )}
      </div>
    </Scroller>
  );
}
