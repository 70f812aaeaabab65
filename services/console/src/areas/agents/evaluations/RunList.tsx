import type { Evaluation } from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { FlaskConical, History } from "lucide-react";
import { Link } from "wouter";
import { usePages } from "~/api/queries";
import { Time } from "~/ui/content";
import { cost, count } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import type { Standing } from "../common";
import { BacktestButton } from "./BacktestButton";
import { casesDone, isRunning, RunState, runPath, subjectOf, Verdicts } from "./runs";

export function RunList({ agent, kind }: { agent: Standing; kind: "test" | "backtest" }) {
  const query = usePages(
    ["evaluations", agent.name, kind],
    (client, pageToken) =>
      client.evaluations.listEvaluations({ agent: agent.name, kind, pageToken, pageSize: 50 }),
    3,
  );
  const nothing =
    kind === "test" ? (
      <Empty Icon={FlaskConical} title="No tests have been run">
        Each run of <code>retinue test</code> appears here. Open one to compare it with another.
      </Empty>
    ) : (
      <Empty Icon={History} title="No backtests yet">
        A backtest shows what another revision or model would have done in real conversations.
      </Empty>
    );
  return (
    <>
      {kind === "backtest" && (
        <div className="toolbar">
          <small className="grow">A backtest reruns recorded turns, and touches nothing real.</small>
          <BacktestButton agent={agent} revision={agent.newest} label="New backtest" />
        </div>
      )}
      <Scroller label="List of runs">
        <Loaded query={query}>
          {({ pages }) =>
            pages[0]?.evaluations.length ? (
              <Table runs={pages.flatMap((page) => page.evaluations)} />
            ) : (
              nothing
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
    </>
  );
}

function Table({ runs }: { runs: Evaluation[] }) {
  return (
    <table className="table run-list">
      <thead>
        <tr>
          <th>Run</th>
          <th>Results</th>
          <th className="wide-only">State</th>
          <th className="wide-only number">Cost</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.id}>
            <td>
              <Link href={runPath(run)} className="row-link truncate">
                {subjectOf(run)}
              </Link>
              <small>
                <Time at={run.createTime} />
              </small>
            </td>
            <td>
              <div className="row wrap">
                <Verdicts run={run} />
                {casesDone(run) < run.cases && (
                  <small>
                    {count(run.cases - casesDone(run))} {isRunning(run) ? "to go" : "not run"}
                  </small>
                )}
              </div>
            </td>
            <td className="wide-only">
              <RunState run={run} />
            </td>
            <td className="wide-only number muted">{cost(run.cost || undefined)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
