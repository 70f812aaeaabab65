/** One backtest or run of tests: its progress, and its results so far. */

import type { Evaluation } from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { CircleStop } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction } from "~/api/queries";
import { Button } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { count } from "~/ui/format";
import { Page } from "~/ui/Page";
import { Loaded } from "~/ui/states";
import { ALL_AGENTS, agentPath } from "../addresses";
import { Backtest } from "./Backtest";
import { casesDone, isRunning, RunState, subjectOf, useResults, useRun } from "./runs";
import { TestRun } from "./TestRun";
import "./evaluations.css";

export function RunPage({ name, id }: { name: string; id: string }) {
  const { can } = useAccount();
  const query = useRun(id);
  const run = query.data;
  const [asks, setAsks] = useState(false);
  const close = () => setAsks(false);
  const cancel = useAction((client) => client.evaluations.cancelEvaluation({ id }), close);
  const isTest = run?.kind === "test";
  const stop = run && isRunning(run) && can("agents.write") && (
    <Button Icon={CircleStop} onClick={() => setAsks(true)}>
      <span className="label-if-wide">Cancel the run</span>
    </Button>
  );
  return (
    <Page
      title={run ? `${isTest ? "Tests" : "Backtest"} of ${subjectOf(run)}` : "Run"}
      trail={[ALL_AGENTS, { title: name, href: agentPath(name, isTest ? "tests" : "backtests") }]}
      badges={run && <RunState run={run} />}
      actions={stop}
    >
      <Loaded query={query}>{(found) => <Results run={found} />}</Loaded>
      {asks && (
        <Dialog
          title="Cancel this run"
          description="The results so far stay. It cannot be resumed."
          confirm="Stop it"
          isDangerous
          action={cancel}
          onClose={close}
        />
      )}
    </Page>
  );
}

function Results({ run }: { run: Evaluation }) {
  const View = run.kind === "test" ? TestRun : Backtest;
  const done = casesDone(run);
  return (
    <>
      {(isRunning(run) || done < run.cases) && (
        <div className="toolbar">
          <progress aria-label="Progress" className="run-progress grow" value={done} max={run.cases} />
          <small>
            {count(done)} of {count(run.cases)} done
          </small>
        </div>
      )}
      <Loaded query={useResults(run)}>{(results) => <View run={run} results={results} />}</Loaded>
    </>
  );
}
