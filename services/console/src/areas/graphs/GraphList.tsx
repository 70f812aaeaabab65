import type { DefinitionSummary } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { Plus, Workflow } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { useRead } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Badge, Button, Field, Search } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Page, Scroller } from "~/ui/Page";
import { Empty, Loaded } from "~/ui/states";

const NAME = /^[a-z][a-z0-9_-]{0,47}$/;

export function useDefinitions() {
  return useRead(
    ["graphs", "definitions"],
    async (client) => (await client.agents.listAgents({ withSummaries: true, withDrafts: true })).definitions,
  );
}

export function GraphList() {
  const { can } = useAccount();
  const definitions = useDefinitions();
  const query = useParameters()("query");
  const [isAdding, setAdding] = useState(false);
  const isShown = ({ isGraph, name, description }: DefinitionSummary) =>
    isGraph && `${name}\n${description}`.toLowerCase().includes(query.toLowerCase());
  return (
    <Page
      title="Graphs"
      actions={
        can("agents.write") && (
          <Button look="primary" Icon={Plus} onClick={() => setAdding(true)}>
            New graph
          </Button>
        )
      }
    >
      <div className="toolbar">
        <Search label="Search graphs" value={query} onChange={(query) => setParameters({ query })} />
      </div>
      <Scroller label="Graphs">
        <Loaded query={definitions}>{(all) => <Rows graphs={all.filter(isShown)} />}</Loaded>
      </Scroller>
      {isAdding && <NewGraph taken={definitions.data ?? []} onClose={() => setAdding(false)} />}
    </Page>
  );
}

function Rows({ graphs }: { graphs: DefinitionSummary[] }) {
  if (!graphs.length) return <Empty Icon={Workflow} title="No graph matches" />;
  return (
    <ul className="list">
      {graphs.map(({ name, description, revision, draft, installationWide }) => (
        <li key={name}>
          <Link href={`/graphs/${name}${draft ? `?revision=${revision}` : ""}`}>
            <span className="row">
              <b className="truncate">{name}</b>
              <Badge>{revision ? `${draft ? "Draft" : "Revision"} ${revision}` : "Built in"}</Badge>
              {installationWide && <Badge>Installation-wide</Badge>}
            </span>
            <span className="muted">{description}</span>
          </Link>
        </li>
      ))}
    </ul>
  );
}

function NewGraph({ taken, onClose }: { taken: DefinitionSummary[]; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [name, setName] = useState("");
  const isTaken = taken.some((each) => each.name === name);
  return (
    <Dialog
      title="New graph"
      description="Nothing is stored until you save it."
      confirm="Open the builder"
      action={{
        mutate: () => navigate(`/graphs/${name}`),
        isPending: false,
        error: isTaken ? new Error("an agent or a graph has this name") : null,
      }}
      isDisabled={isTaken || !NAME.test(name)}
      onClose={onClose}
    >
      <Field label="Name" hint="Lower-case letters, digits, _ and -, starting with a letter.">
        <input value={name} maxLength={48} onChange={(event) => setName(event.target.value)} />
      </Field>
    </Dialog>
  );
}
