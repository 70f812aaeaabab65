/** One agent: who gets which revision, above the tabs with its details. */

import { MessageSquare, Pencil, Workflow, X } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { useStore } from "~/api/store";
import { queryOf } from "~/ui/address";
import { Badge, Button } from "~/ui/controls";
import { sentence } from "~/ui/format";
import { Page, Tabs } from "~/ui/Page";
import { Loaded } from "~/ui/states";
import { ALL_AGENTS, agentPath, reference, revisionPath } from "./addresses";
import { Comparison } from "./Comparison";
import { lastOutcome, type Standing, useMayChange, useRevisionIn, useStanding } from "./common";
import { Definition } from "./Definition";
import { RunList } from "./evaluations/RunList";
import { Revisions } from "./Revisions";
import { Traffic } from "./Traffic";

/** By the last part of their address. */
export const TABS = {
  "": "Definition",
  revisions: "Revisions",
  tests: "Tests",
  backtests: "Backtests",
  compare: "Compare",
};

export function AgentPage({ name, tab }: { name: string; tab: string }) {
  const query = useStanding(name);
  const tabs = Object.entries(TABS).map(([view, title]) => ({ title, href: agentPath(name, view) }));
  return (
    <Page
      title={name}
      trail={[ALL_AGENTS]}
      badges={query.data?.installationWide && <Badge>Every tenant</Badge>}
      actions={query.data && <Actions agent={query.data} />}
    >
      <Loaded query={query}>
        {(agent) => (
          <>
            <Traffic agent={agent} />
            <Outcome name={name} />
            <div className="agent-tabs">
              <Tabs label="Views of the agent" tabs={tabs} current={agentPath(name, tab)} />
            </div>
            {tab === "" && <Definition agent={agent} />}
            {tab === "revisions" && <Revisions agent={agent} />}
            {tab === "tests" && <RunList agent={agent} kind="test" />}
            {tab === "backtests" && <RunList agent={agent} kind="backtest" />}
            {tab === "compare" && <Comparison agent={agent} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

/** They are for the revision that is shown. */
function Actions({ agent }: { agent: Standing }) {
  const { can } = useAccount();
  const { name, live, newest } = agent;
  const mayChange = useMayChange(agent);
  const shown = useRevisionIn("revision") || (live ?? newest);
  const pin = shown === live ? 0 : shown;
  return (
    <>
      {agent.isGraph && (
        <Link href={`/graphs/${name}${queryOf({ revision: pin ? String(pin) : "" })}`} className="button">
          <Workflow /> <span className="label-if-wide">Open in the builder</span>
        </Link>
      )}
      {can("sessions.write") && (
        <Link href={`/sessions/new${queryOf({ agent: reference(name, pin) })}`} className="button">
          <MessageSquare /> <span className="label-if-wide">Chat{pin > 0 && ` with revision ${pin}`}</span>
        </Link>
      )}
      {mayChange && (
        <Link href={revisionPath(name, pin, "edit")} className="button primary">
          <Pencil /> <span className="label-if-wide">Edit</span>
        </Link>
      )}
    </>
  );
}

function Outcome({ name }: { name: string }) {
  const outcome = useStore(lastOutcome);
  useEffect(() => () => lastOutcome.set(undefined), []);
  return (
    <div role="status">
      {outcome?.name === name && (
        <div className={`agent-outcome notice row ${outcome.warnings.length ? "warning" : "success"}`}>
          <p className="grow">{[outcome.text, ...outcome.warnings].map(sentence).join(" ")}</p>
          <Button
            look="quiet"
            small
            Icon={X}
            aria-label="Dismiss"
            onClick={() => lastOutcome.set(undefined)}
          />
        </div>
      )}
    </div>
  );
}
