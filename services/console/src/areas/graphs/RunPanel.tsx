/** Starting a run, following it, and showing what each visit to a node gave. */

import type { Session } from "@retinue/client";
import { TurnStatus } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { useQueries } from "@tanstack/react-query";
import { Play, Square } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { useAction, useRead } from "~/api/queries";
import { randomId } from "~/api/store";
import { contentOf, ENDINGS } from "~/conversation/records";
import { sessionPath, turnPath, useJournal, useSession } from "~/conversation/sessions";
import { Whole } from "~/conversation/Whole";
import { setParameters, useParameters } from "~/ui/address";
import { Code, Disclosure } from "~/ui/content";
import { Badge, Button, Field, Form, type Tone } from "~/ui/controls";
import { millisecondsOf, words } from "~/ui/format";
import { Notice, Problem } from "~/ui/states";
import { Choice } from "./fields";
import { type NodeState, type Run, readFailures, runOf, type Visit } from "./visits";

/** The label of a run that was started here. The builder opens with the latest of those. */
const LABEL = "builder";
const NO_RUN = "none";
const RECENT_RUNS = 20;
const POLLING_MILLISECONDS = 1500;
const TONES: Record<NodeState, Tone> = {
  running: "accent",
  retrying: "warning",
  waiting: "warning",
  finished: "success",
  done: "success",
  failed: "danger",
  cancelled: "neutral",
};

interface Props {
  graph: string;
  run?: Run;
  onRun: (run: Run | undefined) => void;
  /** Saves any changes, and gives the revision to run. */
  prepare: () => Promise<number | undefined>;
}

export function RunPanel({ graph, run, onRun, prepare }: Props) {
  const { can } = useAccount();
  const recent = useRead(
    ["graph runs", graph],
    async (client) => (await client.sessions.listSessions({ agent: graph, pageSize: RECENT_RUNS })).sessions,
    { everySeconds: 15 },
  );
  const chosen = useParameters()("run") || recent.data?.find((each) => LABEL in each.labels)?.id || NO_RUN;
  const options = (recent.data ?? []).map(({ id, name, agent, createTime }): [string, string] => {
    const time = new Date(millisecondsOf(createTime)).toLocaleString([], {
      dateStyle: "short",
      timeStyle: "medium",
    });
    return [id, `${name || agent}, ${time}`];
  });
  return (
    <section className="stack" aria-label="Run">
      <h2>Run</h2>
      {can("sessions.write") && <Start graph={graph} prepare={prepare} />}
      <Problem error={recent.error} />
      {options.length > 0 ? (
        <Choice
          label="Recent runs"
          options={[[NO_RUN, "Show none"], ...options]}
          value={chosen}
          onChange={(run) => setParameters({ run })}
        />
      ) : (
        recent.data && <small>It has not run yet.</small>
      )}
      {chosen !== NO_RUN && <Chosen key={chosen} id={chosen} onRun={onRun} />}
      {run && <Progress key={run.session.id} run={run} />}
    </section>
  );
}

function Start({ graph, prepare }: Pick<Props, "graph" | "prepare">) {
  const workspace = useParameters()("workspace");
  const [text, setText] = useState("");
  // A start that failed may have arrived, so the same text goes again under the same id.
  const attempt = useRef(randomId());
  const start = useAction(async (client) => {
    const revision = await prepare();
    if (revision === undefined) return;
    const requestId = `${attempt.current}.${revision}`;
    const agent = revision ? `${graph}@${revision}` : graph;
    const { id } = await client.session("", { agent, workspace, labels: { [LABEL]: graph }, requestId });
    await client.ask(text, { session: id, requestId, interactive: true });
    attempt.current = randomId();
    setParameters({ run: id });
  });
  return (
    <Form className="stack tight" onSubmit={() => start.mutate()}>
      <Field label="Input" hint={workspace && `It works in the workspace ${workspace}.`}>
        <textarea
          aria-label="Input"
          rows={2}
          required
          value={text}
          onChange={(event) => {
            attempt.current = randomId();
            setText(event.target.value);
            if (start.isError) start.reset();
          }}
        />
      </Field>
      <div>
        <Button type="submit" Icon={Play} busy={start.isPending}>
          Run
        </Button>
      </div>
      <Problem error={start.error} />
    </Form>
  );
}

function Chosen({ id, onRun }: { id: string; onRun: Props["onRun"] }) {
  const { data, error } = useSession(id);
  return data ? <Follower session={data} onRun={onRun} /> : <Problem error={error} />;
}

/** Reports the run each time that it changes. */
function Follower({ session, onRun }: { session: Session; onRun: Props["onRun"] }) {
  const { client } = useAccount();
  const { records, error, readEarlier } = useJournal(session, session.lastTurn > 1 ? undefined : 1n);
  const lacksStart =
    records && (records[0]?.seq ?? 1n) > 1n && !records.some((each) => each.kind.case === "turnStarted");
  const readMore = useEffectEvent(() => readEarlier().catch(() => undefined));
  useEffect(() => {
    if (records && lacksStart) readMore();
  }, [records, lacksStart]);

  const run = useMemo(() => records && runOf(session, records), [session, records]);
  const running =
    run?.visits.flatMap(({ state, child }) => (state === "running" && child?.session) || []) ?? [];
  // They are polled, since a browser has too few connections to stream every node.
  const failures = useQueries({
    queries: running.map((child) => ({
      queryKey: ["failed attempts", child],
      queryFn: async () => ({ child, attempts: await readFailures(client, child) }),
      refetchInterval: POLLING_MILLISECONDS,
    })),
    combine: (results) => results.flatMap(({ data }) => (data?.attempts.length ? data : [])),
  });
  useEffect(() => {
    const withRetries = (visit: Visit): Visit => {
      const found = failures.find(({ child }) => child === visit.child?.session);
      return found && visit.state === "running"
        ? { ...visit, state: "retrying", failures: found.attempts }
        : visit;
    };
    onRun(run && { ...run, visits: run.visits.map(withRetries) });
  }, [run, failures, onRun]);
  useEffect(() => () => onRun(undefined), [onRun]);
  return <Problem error={error} />;
}

function Progress({ run }: { run: Run }) {
  const { can } = useAccount();
  const { session, records, visits, ended } = run;
  const cancel = useAction((client) => client.sessions.cancelTurn({ session: session.id }));
  const { label, tone } = ENDINGS[ended?.status ?? TurnStatus.UNSPECIFIED];
  const ending = records.find((record) => record.kind.case === "turnEnded");
  if (!records.length) return <small>Nothing has been said in this session yet.</small>;
  return (
    <>
      <div className="row">
        <span className="grow" role="status">
          <Badge tone={tone}>{label}</Badge>
        </span>
        <Link href={sessionPath(session.id)}>Open the session</Link>
        {!ended && can("sessions.write") && (
          <Button small Icon={Square} busy={cancel.isPending} onClick={() => cancel.mutate()}>
            Stop
          </Button>
        )}
      </div>
      {!ended && <Problem error={cancel.error} />}
      {ended?.message && <Notice tone={tone}>{ended.message}</Notice>}
      {ending && ended?.answer?.value && (
        <Whole session={session.id} record={ending}>
          {(whole) => <Code text={contentOf(whole, "turnEnded")?.answer?.value ?? ""} />}
        </Whole>
      )}
      <ol className="graph-visits" aria-label="Visits">
        {visits.map((visit, index) => (
          <li key={index}>
            <Disclosure summary={<Heading visit={visit} />}>
              <Outcome run={run} visit={visit} />
            </Disclosure>
            <LatestFailure visit={visit} />
          </li>
        ))}
      </ol>
    </>
  );
}

/** The latest visit to a node. */
export function NodeVisit({ run, node }: { run: Run; node: string }) {
  const visit = run.visits.findLast((each) => each.node === node);
  if (!visit) return null;
  return (
    <div className="card stack tight">
      <div className="row">
        <Heading visit={visit} />
      </div>
      <LatestFailure visit={visit} />
      <Outcome run={run} visit={visit} />
    </div>
  );
}

function Heading({ visit: { node, child, state } }: { visit: Visit }) {
  return (
    <>
      <b className="truncate grow">{node + (child && child.visit > 1 ? ` (visit ${child.visit})` : "")}</b>
      <Badge tone={TONES[state]}>{words(state)}</Badge>
    </>
  );
}

function LatestFailure({ visit }: { visit: Visit }) {
  const latest = visit.failures?.at(-1);
  if (!latest) return null;
  return (
    <Notice tone="warning">
      Attempt {latest.attempt} failed: {latest.message || words(latest.reason)}
    </Notice>
  );
}

function Outcome({ run, visit: { state, result, child } }: { run: Run; visit: Visit }) {
  return (
    <>
      {result && (
        <Whole session={run.session.id} record={result}>
          {(whole) => {
            const text = contentOf(whole, "toolResult")?.output?.value ?? "";
            return state === "failed" ? <Notice tone="danger">{text}</Notice> : <Code text={text} />;
          }}
        </Whole>
      )}
      {state === "done" && <small>The run ended here.</small>}
      {child && <Link href={turnPath(child.session)}>Inspect its turn</Link>}
    </>
  );
}
