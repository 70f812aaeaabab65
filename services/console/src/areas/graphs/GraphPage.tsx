/** The builder: one graph's diagram, beside its forms and its runs. */

import { Unavailable } from "@retinue/client";
import { RevisionState } from "@retinue/client/api/sessions/v1/rollouts_pb.js";
import { ReactFlowProvider } from "@xyflow/react";
import { CircleAlert, Network, Redo2, TriangleAlert, Undo2 } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Link, Redirect } from "wouter";
import { useAccount } from "~/api/account";
import { orNull, useRead } from "~/api/queries";
import { useStore } from "~/api/store";
import { Waits } from "~/conversation/Waits";
import { setParameters, useParameters } from "~/ui/address";
import { Badge, Button } from "~/ui/controls";
import { sentence, words } from "~/ui/format";
import { NoSuchPage, Page, Scroller } from "~/ui/Page";
import { Loaded, Notice, Problem } from "~/ui/states";
import { Canvas, ICONS } from "./Canvas";
import { type Draft, draftFor, type Stored } from "./draft";
import { addNode, type NodeKind, setPositions } from "./edits";
import { Inspector } from "./Inspector";
import { type GraphProblem, useProblems } from "./problems";
import { NodeVisit, RunPanel } from "./RunPanel";
import { readGraph, SaveNotices, useSaving } from "./Saving";
import type { Run } from "./visits";

const TRAIL = [{ title: "Graphs", href: "/graphs" }];

export function GraphPage({ reference }: { reference: string }) {
  const [name = "", pinned] = reference.split("@");
  const revision = useParameters()("revision");
  const { can } = useAccount();
  const query = useRead(["graph", name, revision], (client) => readGraph(client, name, revision));
  if (pinned) return <Redirect to={`/graphs/${name}?revision=${encodeURIComponent(pinned)}`} replace />;
  if (!query.data) {
    return (
      <Page title={name} trail={TRAIL}>
        <Loaded query={query}>{() => null}</Loaded>
      </Page>
    );
  }
  if (query.data.revision === undefined && !can("agents.write")) return <NoSuchPage />;
  const address = `${name}@${revision}`;
  return <Builder key={address} address={address} latest={query.data} />;
}

function Builder({ address, latest }: { address: string; latest: Stored }) {
  const { client, can } = useAccount();
  const [draft] = useState(() => draftFor(client, address, latest));
  const { value, stored, selected } = useStore(draft);
  const { problems, error } = useProblems(draft);
  const saving = useSaving(draft);
  const [run, setRun] = useState<Run>();
  const states = useMemo(() => new Map(run?.visits.map(({ node, state }) => [node, state])), [run]);
  const isEditable = can("agents.write");
  const isLive = stored.revision === stored.live;
  const isOld = stored.revision !== undefined && !isLive;
  const maySave = isEditable && (draft.isChanged || !isLive);
  const node = selected?.kind === "node" ? value.graph.nodes[selected.index] : undefined;

  // A draft with nothing to lose follows what others save.
  const follow = useEffectEvent((newer: Stored) => {
    const differs = newer.revision !== stored.revision || newer.live !== stored.live;
    if (differs && !draft.isChanged && !saving.conflict && !saving.action.isPending) draft.open(newer);
  });
  useEffect(() => follow(latest), [latest]);
  const side = useRef<HTMLElement>(null);
  const selection = JSON.stringify(selected);
  useEffect(() => {
    if (selection) side.current?.scrollTo(0, 0);
  }, [selection]);
  useKeys(draft, isEditable, () => maySave && !saving.action.isPending && saving.save());

  return (
    <Page
      title={value.name}
      trail={TRAIL}
      badges={
        <span role="status">
          <Status draft={draft} />
        </span>
      }
      actions={
        isEditable && (
          <Button
            look="primary"
            disabled={!maySave}
            busy={saving.action.isPending}
            onClick={() => saving.save()}
          >
            {isOld && !draft.isChanged ? "Restore" : "Save"}
          </Button>
        )
      }
    >
      <div className="toolbar graph-tools">
        {isEditable && <Tools draft={draft} />}
        <Revisions name={value.name} stored={stored} />
      </div>
      <div className="graph-notices stack tight">
        {isOld && (
          <Notice tone="accent">
            Revision {stored.revision} is not live.{" "}
            {isEditable && "Restoring or saving it makes a new live revision."}
          </Notice>
        )}
        <SaveNotices
          draft={draft}
          saving={saving}
          hasErrors={problems.some(({ tone }) => tone === "danger")}
        />
        <Problem error={error instanceof Unavailable && error.reason === "UNREACHABLE" ? null : error} />
      </div>
      <div className="graph-builder">
        <div className="graph-waits stack" aria-live="polite">
          {run && <Waits session={run.session} records={run.records} />}
        </div>
        <div className="graph-board">
          <ReactFlowProvider>
            <Canvas draft={draft} isEditable={isEditable} problems={problems} states={states} />
          </ReactFlowProvider>
          <Problems draft={draft} problems={problems} />
        </div>
        <Scroller ref={side} label="Details" className="graph-side">
          {selected && (
            <Inspector draft={draft} problems={problems}>
              {run && node && <NodeVisit run={run} node={node.name} />}
            </Inspector>
          )}
          <RunPanel
            graph={value.name}
            run={run}
            onRun={setRun}
            prepare={async () =>
              draft.isChanged || stored.revision === undefined ? saving.save() : stored.revision
            }
          />
          {!selected && <Inspector draft={draft} problems={problems} />}
        </Scroller>
      </div>
    </Page>
  );
}

function Status({ draft }: { draft: Draft }) {
  const { revision } = draft.get().stored;
  if (draft.isChanged || revision === undefined) return <Badge tone="warning">Not saved</Badge>;
  return <Badge>{revision ? `Revision ${revision}` : "Built in"}</Badge>;
}

function Tools({ draft }: { draft: Draft }) {
  const { earlier, later } = draft.get();
  return (
    <>
      {(Object.keys(ICONS) as NodeKind[]).map((kind) => (
        <Button
          key={kind}
          Icon={ICONS[kind]}
          aria-label={`Add ${kind} node`}
          onClick={() => draft.add((graph) => addNode(graph, kind))}
        >
          <span className="wide-only">{words(kind)}</span>
        </Button>
      ))}
      <Button
        look="quiet"
        Icon={Undo2}
        aria-label="Undo"
        disabled={!earlier.length}
        onClick={() => draft.undo()}
      />
      <Button
        look="quiet"
        Icon={Redo2}
        aria-label="Redo"
        disabled={!later.length}
        onClick={() => draft.redo()}
      />
      <Button
        look="quiet"
        Icon={Network}
        aria-label="Tidy"
        onClick={() => draft.change((graph) => setPositions(graph, []))}
      >
        <span className="wide-only">Tidy</span>
      </Button>
    </>
  );
}

function Revisions({ name, stored }: { name: string; stored: Stored }) {
  const { data } = useRead(["graph revisions", name], (client) =>
    orNull(client.agents.listRevisions({ name })),
  );
  const revisions = data?.revisions.filter(({ revision }) => revision) ?? [];
  if (!revisions.some(({ revision }) => revision !== stored.live)) return null;
  const isLive = ({ state }: { state: RevisionState }) => state === RevisionState.LIVE;
  return (
    <div className="row revisions">
      <select
        aria-label="Revision"
        value={revisions.find((each) => each.revision === stored.revision && !isLive(each))?.revision ?? ""}
        onChange={(event) => setParameters({ revision: event.target.value })}
      >
        {!revisions.some(isLive) && <option value="">Live</option>}
        {revisions.map((each) => (
          <option key={each.revision} value={isLive(each) ? "" : each.revision}>
            Revision {each.revision} ({RevisionState[each.state].toLowerCase()})
          </option>
        ))}
      </select>
      <Link href={`/agents/${name}/revisions`}>History</Link>
    </div>
  );
}

function Problems({ draft, problems }: { draft: Draft; problems: GraphProblem[] }) {
  const { nodes, edges } = draft.get().value.graph;
  if (!problems.length) return null;
  return (
    <ul className="graph-problems" aria-label="Problems">
      {problems.map(({ place, field, message, tone }, index) => (
        <li key={index} className={tone}>
          <button type="button" onClick={() => draft.select(place)}>
            {tone === "danger" ? <CircleAlert /> : <TriangleAlert />}
            <span>
              {place && (
                <b>
                  {place.kind === "node" ? nodes[place.index]?.name : `From ${edges[place.index]?.source}`}
                  {field && `, ${field}`}:{" "}
                </b>
              )}
              {sentence(message)}
            </span>
          </button>
        </li>
      ))}
    </ul>
  );
}

/** In a text field, Delete and undo keep their usual meaning. */
function useKeys(draft: Draft, isEditable: boolean, save: () => void): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const { selected } = draft.get();
    const key =
      (event.ctrlKey || event.metaKey ? "ctrl+" : "") +
      (event.shiftKey ? "shift+" : "") +
      event.key?.toLowerCase();
    const removeSelected = () => selected && draft.remove(selected);
    const outsideFields: Record<string, () => void> = {
      delete: removeSelected,
      backspace: removeSelected,
      "ctrl+z": () => draft.undo(),
      "ctrl+shift+z": () => draft.redo(),
      "ctrl+y": () => draft.redo(),
    };
    const isTyping = (event.target as Element).closest("input, textarea, [role=menu]");
    const action = key === "ctrl+s" ? save : isTyping ? undefined : outsideFields[key];
    if (!action || !isEditable) return;
    event.preventDefault();
    action();
  });
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
