import type { DefinitionSummary } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { Plus, SearchX } from "lucide-react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { setParameters, useParameters } from "~/ui/address";
import { Badge, Search } from "~/ui/controls";
import { Page, Scroller } from "~/ui/Page";
import { Empty, Loaded } from "~/ui/states";
import { agentPath, NEW_AGENT } from "./addresses";
import { useDefinitions } from "./common";

export function AgentList() {
  const { can } = useAccount();
  const query = useDefinitions();
  const text = useParameters()("q");
  const matches = ({ name, description }: DefinitionSummary) =>
    `${name} ${description}`.toLowerCase().includes(text.trim().toLowerCase());
  const create = can("agents.write") && (
    <Link href={NEW_AGENT} className="button primary">
      <Plus /> New agent
    </Link>
  );
  return (
    <Page title="Agents" actions={create}>
      <div className="toolbar">
        <Search label="Search agents" value={text} onChange={(q) => setParameters({ q })} />
      </div>
      <Scroller label="List of agents">
        <Loaded query={query}>{(found) => <Table definitions={found.filter(matches)} />}</Loaded>
      </Scroller>
    </Page>
  );
}

function Table({ definitions }: { definitions: DefinitionSummary[] }) {
  if (!definitions.length) {
    return (
      <Empty Icon={SearchX} title="No agent matches">
        The search looks at names and descriptions.
      </Empty>
    );
  }
  const builtInLast = [...definitions].sort((a, b) => Number(!a.revision) - Number(!b.revision));
  return (
    <table className="table agent-list">
      <thead>
        <tr>
          <th>Agent</th>
          <th className="wide-only">Extends</th>
          <th className="number">Live</th>
        </tr>
      </thead>
      <tbody>
        {builtInLast.map((each) => (
          <tr key={each.name}>
            <td>
              <div className="row">
                <Link href={agentPath(each.name)} className="row-link truncate">
                  {each.name}
                </Link>
                {each.isGraph && <Badge tone="accent">Graph</Badge>}
                {each.installationWide && <Badge>Every tenant</Badge>}
              </div>
              <small className="truncate">{each.description}</small>
            </td>
            <td className="wide-only truncate muted">{each.extends}</td>
            <td className="number muted">
              {each.draft ? (
                <Badge tone="warning">Only drafts</Badge>
              ) : (
                (each.revision && `Revision ${each.revision}`) || "Built-in"
              )}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
