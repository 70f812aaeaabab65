/** Editing a definition as YAML, while the server checks it. */

import { Aborted } from "@retinue/client";
import type { DefinitionChange } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { Lock } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { useAction } from "~/api/queries";
import { Button, Spinner } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Diff } from "~/ui/Diff";
import { plural, sentence } from "~/ui/format";
import { Page, Scroller, Section } from "~/ui/Page";
import { Empty, Loaded, Notice, Problem } from "~/ui/states";
import { ALL_AGENTS, agentPath, revisionPath } from "../addresses";
import { inheritedText } from "../ChangeDialog";
import {
  lastOutcome,
  revisionText,
  type Standing,
  useDefinition,
  useMayChange,
  useRevisionIn,
  useStanding,
} from "../common";
import { Conflict } from "./Conflict";
import { type Checked, editOf, revisionSince, save, useCheck, useEdit } from "./edits";
import { selectLine, YamlInput } from "./Yaml";
import "./editing.css";

const TEMPLATE = `name: my-agent
description: What it is for.
instructions: |
  You are a helpful assistant.
tools: []
`;

export function NewAgent() {
  return <Editor place="" text={TEMPLATE} />;
}

export function EditAgent({ name }: { name: string }) {
  const query = useStanding(name);
  const asked = useRevisionIn("revision");
  // An edit must not begin from what an earlier view had read.
  if (query.data && query.isFetchedAfterMount) return <Opened key={asked} agent={query.data} asked={asked} />;
  return <Waiting name={name} query={query} />;
}

function Opened({ agent, asked }: { agent: Standing; asked: number }) {
  const [first] = useState(agent);
  const from = asked || (first.live ?? first.newest);
  const query = useDefinition(agent.name, from);
  if (!query.data || !query.isFetchedAfterMount) return <Waiting name={agent.name} query={query} />;
  return (
    <Editor
      place={`${agent.name}@${asked}`}
      text={query.data.writtenYaml}
      agent={agent}
      first={first}
      from={from}
    />
  );
}

function Waiting({ name, query }: { name: string; query: Parameters<typeof Loaded>[0]["query"] }) {
  return (
    <Page title="Edit" trail={[ALL_AGENTS, { title: name, href: agentPath(name) }]}>
      <Loaded query={{ ...query, data: undefined }}>{() => null}</Loaded>
    </Page>
  );
}

interface EditorProps {
  /** Under what an unsaved edit is kept. */
  place: string;
  text: string;
  /** The agent as it is now, and as it was when the text was read. A new agent has neither. */
  agent?: Standing;
  first?: Standing;
  from?: number;
}

function Editor({ place, text, agent, first, from = 0 }: EditorProps) {
  const [, navigate] = useLocation();
  const mayChange = useMayChange(agent ?? { installationWide: false });
  const { edit, change, forget } = useEdit(place, editOf(text, first));
  const { data: checked, error } = useCheck(edit.text, agent);
  const [asks, setAsks] = useState<"live" | "discard">();
  const input = useRef<HTMLTextAreaElement>(null);
  const changes = checked?.changes ?? [];
  const store = useAction(
    (client, asDraft: boolean) => save(client, { edit, agent, changes, asDraft }),
    ({ changes, warnings }) => {
      const stored = changes.find((each) => each.outcome !== "unchanged") ?? changes[0];
      const { name = "", revision = 0, draft } = stored?.definition ?? {};
      const text = `Revision ${revision} is ${draft ? "saved as a draft" : "live"}.${inheritedText(changes)}`;
      forget();
      lastOutcome.set({ name, text, warnings });
      navigate(revisionPath(name, revision, "revisions"));
    },
  );
  const trail = agent ? [ALL_AGENTS, { title: agent.name, href: agentPath(agent.name) }] : [ALL_AGENTS];
  const title = agent ? "Edit" : "New agent";
  if (!mayChange) {
    return (
      <Page title={title} trail={trail}>
        <Empty Icon={Lock} title="Your token does not allow this">
          It takes the scope agents.write{agent?.installationWide && ", and an operator's token"}.
        </Empty>
      </Page>
    );
  }

  const theirs = agent && revisionSince(edit, agent);
  const isNew = changes.some((each) => each.outcome !== "unchanged");
  const maySave = checked?.problems.length === 0 && isNew && theirs === undefined;
  const isEdited = edit.text !== edit.original;
  const close = () => setAsks(undefined);
  const actions = (
    <>
      <Button disabled={!maySave} busy={store.isPending && !asks} onClick={() => store.mutate(true)}>
        Save as draft
      </Button>
      <Button look="primary" disabled={!maySave} onClick={() => setAsks("live")}>
        Save as live
      </Button>
    </>
  );
  return (
    <Page title={title} trail={trail} actions={actions}>
      <div className="agent-editor">
        <div className="source">
          <YamlInput
            ref={input}
            text={edit.text}
            wrongLines={new Set(checked?.problems.map((each) => each.line))}
            onChange={(text) => {
              store.reset();
              change({ ...edit, text });
            }}
          />
        </div>
        <Scroller label="Checks and changes">
          <div className="padded stack">
            {agent && theirs !== undefined && (
              <Conflict agent={agent} revision={theirs} edit={edit} onChange={change} />
            )}
            {!(theirs !== undefined && store.error instanceof Aborted) && !asks && (
              <Problem error={store.error} />
            )}
            <div role="status" className="stack tight">
              {error ? (
                <Problem error={error} />
              ) : (
                <Verdict
                  checked={checked}
                  onChoose={(line) => input.current && selectLine(input.current, line)}
                />
              )}
            </div>
            {agent && first && first.newest > from && !isEdited && theirs === undefined && (
              <p className="muted">
                You start from {revisionText(from)}.{" "}
                <Link href={revisionPath(agent.name, agent.newest, "edit")}>
                  Start from revision {agent.newest}, the newest
                </Link>
              </p>
            )}
            {isEdited && agent && (
              <Section title="Your changes">
                <Diff before={edit.original} after={edit.text} />
              </Section>
            )}
            {isEdited && (
              <div>
                <Button onClick={() => setAsks("discard")}>Discard your changes</Button>
              </div>
            )}
            <small>
              This is the form that <code>retinue agents apply</code> takes. Comments are not stored. Nobody
              gets a draft until you roll it out or promote it.
            </small>
          </div>
        </Scroller>
      </div>
      {asks === "live" && (
        <Dialog
          title="Make this live"
          description={`Every session that is not pinned gets it from its next turn on.${inheritedText(changes)}`}
          confirm="Make it live"
          action={{ ...store, mutate: () => store.mutate(false) }}
          isDisabled={!maySave}
          onClose={close}
        >
          {Boolean(agent?.candidate) && (
            <Notice tone="warning">The rollout of revision {agent?.candidate} ends.</Notice>
          )}
          {theirs !== undefined && !store.error && (
            <Notice tone="danger">Someone else has changed the agent. Cancel to see how.</Notice>
          )}
          {agent?.live !== undefined && changes[0]?.definition?.name === agent.name && (
            <AgainstLive name={agent.name} live={agent.live} text={edit.text} />
          )}
        </Dialog>
      )}
      {asks === "discard" && (
        <Dialog
          title="Discard your changes"
          description="They have not been saved, and cannot be brought back."
          confirm="Discard"
          isDangerous
          action={{
            isPending: false,
            error: null,
            mutate: () => {
              change({ ...edit, text: edit.original });
              close();
            },
          }}
          onClose={close}
        />
      )}
    </Page>
  );
}

function Verdict({ checked, onChoose }: { checked?: Checked; onChoose: (line: number) => void }) {
  if (!checked) {
    return (
      <p className="notice neutral row">
        <Spinner /> Checking…
      </p>
    );
  }
  const { problems, changes } = checked;
  if (!problems.length) return <Notice tone="success">No problems. {effectOf(changes)}</Notice>;
  return (
    <>
      <h3>{plural(problems.length, "problem")}</h3>
      {problems.map(({ line, path, message }, index) => (
        <button key={index} type="button" className="notice danger" onClick={() => onChoose(line || 1)}>
          <b>{[line && `Line ${line}`, path].filter(Boolean).join(" · ")}</b> {sentence(message)}
        </button>
      ))}
    </>
  );
}

function effectOf(changes: DefinitionChange[]): string {
  const stored = changes.flatMap(({ outcome, definition }) =>
    outcome === "created" || outcome === "changed"
      ? `revision ${definition?.revision} of ${definition?.name}`
      : [],
  );
  return stored.length ? `Saving stores ${stored.join(" and ")}.` : "It is the same as the live revision.";
}

function AgainstLive({ name, live, text }: { name: string; live: number; text: string }) {
  return (
    <Section title={`Changes from ${revisionText(live)}`}>
      <Loaded query={useDefinition(name, live)}>
        {({ writtenYaml }) => <Diff before={writtenYaml} after={text} />}
      </Loaded>
    </Section>
  );
}
