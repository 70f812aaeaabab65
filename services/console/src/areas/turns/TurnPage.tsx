import type { Client, Session } from "@retinue/client";
import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { useQueryClient } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, SquareArrowOutUpRight } from "lucide-react";
import { useMemo } from "react";
import { useLocation } from "wouter";
import { installation } from "~/api/installation";
import { useRead } from "~/api/queries";
import { contentOf, ENDINGS } from "~/conversation/records";
import { sessionPath, titleOf, turnPath } from "~/conversation/sessions";
import { ExternalLink, Figures } from "~/ui/content";
import { Badge, Button } from "~/ui/controls";
import { cost, count, duration, millisecondsOf, sentence } from "~/ui/format";
import { Page, Tabs } from "~/ui/Page";
import { Loaded, Notice } from "~/ui/states";
import { AnsweredBy, TurnFeedback } from "./Attribution";
import { Changes } from "./Changes";
import { Recalled } from "./Recalled";
import { type Step, stepsOf } from "./steps";
import { Timeline } from "./Timeline";

/** By the last part of their address. */
export const TABS = { "": "Timeline", recalled: "Recalled", changes: "Changes" };

interface Props {
  session: Session;
  turn: number;
  tab: string;
}

export function TurnPage({ session, turn, tab }: Props) {
  const [, navigate] = useLocation();
  const queries = useQueryClient();
  const key = ["turn", session.id, turn];
  const query = useRead(
    key,
    (client) => readTurn(client, session.id, turn, queries.getQueryData(key) ?? []),
    {
      everySeconds: (records) => (records && !endOf(records) ? 1 : undefined),
    },
  );
  const ending = query.data && ENDINGS[endOf(query.data)?.status ?? 0];
  const trail = [
    { title: "Sessions", href: "/sessions" },
    { title: titleOf(session), href: sessionPath(session.id) },
  ];
  const goTo = (other: number) => ({
    disabled: other < 1 || other > session.lastTurn,
    onClick: () => navigate(tabPath(session, other, tab)),
  });
  const actions = (
    <>
      <Button Icon={ChevronLeft} aria-label="Previous turn" {...goTo(turn - 1)} />
      <Button Icon={ChevronRight} aria-label="Next turn" {...goTo(turn + 1)} />
    </>
  );
  return (
    <Page
      title={`Turn ${turn}`}
      trail={trail}
      actions={actions}
      badges={ending && <Badge tone={ending.tone}>{ending.label}</Badge>}
    >
      <Loaded query={query}>
        {(records) => (
          <Turn session={session} turn={turn} tab={tab} records={records} now={query.dataUpdatedAt} />
        )}
      </Loaded>
    </Page>
  );
}

function Turn({ session, turn, tab, records, now }: Props & { records: Record[]; now: number }) {
  const steps = useMemo(() => stepsOf(records), [records]);
  const ended = endOf(records);
  const start = millisecondsOf(records[0]?.time);
  const end = Math.max(start, millisecondsOf(records.at(-1)?.time), ended ? 0 : now);
  const tabs = Object.entries(TABS).map(([name, title]) => ({ title, href: tabPath(session, turn, name) }));
  return (
    <>
      <div className="turn-summary">
        <Totals steps={steps} records={records} milliseconds={end - start} />
        <Links session={session.id} turn={turn} records={records} />
        {ended?.message && <Notice tone={ENDINGS[ended.status]?.tone}>{sentence(ended.message)}</Notice>}
        <TurnFeedback session={session.id} turn={turn} />
      </div>
      <Tabs label="Views of the turn" tabs={tabs} current={tabPath(session, turn, tab)} />
      {tab === "" && <Timeline session={session.id} turn={turn} steps={steps} start={start} end={end} />}
      {tab === "recalled" && (
        <Recalled session={session.id} user={session.user} turn={turn} steps={steps} ended={ended} />
      )}
      {tab === "changes" && <Changes session={session} turn={turn} ended={ended} />}
    </>
  );
}

function Totals({
  steps,
  records,
  milliseconds,
}: {
  steps: Step[];
  records: Record[];
  milliseconds: number;
}) {
  const total = endOf(records)?.usage;
  const usages = total ? [total] : steps.flatMap((step) => step.usage ?? []);
  const sum = (field: "inputTokens" | "outputTokens" | "cacheReadTokens" | "cost") =>
    usages.reduce((done, usage) => done + Number(usage[field]), 0);
  const countOf = (kind: Step["kind"]) => steps.filter((step) => step.kind === kind).length;
  const withAside = (value: number, aside: number, text: string) => (
    <>
      {count(value)} {aside > 0 && <small>{`(${count(aside)} ${text})`}</small>}
    </>
  );
  return (
    <Figures
      of={{
        Time: duration(milliseconds),
        "Model calls": withAside(countOf("model") + countOf("retry"), countOf("retry"), "failed"),
        "Tool calls": count(countOf("tool")),
        "Tokens in": withAside(sum("inputTokens"), sum("cacheReadTokens"), "cached"),
        "Tokens out": count(sum("outputTokens")),
        Cost: cost(usages.some((usage) => usage.cost === undefined) ? undefined : sum("cost")),
      }}
    />
  );
}

function Links({ session, turn, records }: { session: string; turn: number; records: Record[] }) {
  const { workflowsUrl, traceUrl } = installation;
  const traceParent = records.find((record) => record.provenance?.traceParent)?.provenance?.traceParent ?? "";
  const trace = /^\w\w-([0-9a-f]{32})-/.exec(traceParent)?.[1];
  return (
    <div className="row wrap">
      <AnsweredBy records={records} />
      {workflowsUrl && (
        <ExternalLink className="button" href={workflowsUrl + encodeURIComponent(`turn/${session}/${turn}`)}>
          Temporal history <SquareArrowOutUpRight />
        </ExternalLink>
      )}
      {trace && traceUrl && (
        <ExternalLink className="button" href={traceUrl.replaceAll("{trace_id}", trace)}>
          Trace <SquareArrowOutUpRight />
        </ExternalLink>
      )}
      {trace && !traceUrl && (
        <small>
          Trace <code>{trace}</code>
        </small>
      )}
    </div>
  );
}

function tabPath(session: Session, turn: number, tab: string): string {
  return turnPath(session.id, turn) + (tab && `/${tab}`);
}

function endOf(records: Record[]) {
  return contentOf(records.at(-1), "turnEnded");
}

/** Records never change, so only those after the `known` ones are read. */
async function readTurn(client: Client, session: string, turn: number, known: Record[]): Promise<Record[]> {
  let records = known;
  for (;;) {
    const page = await client.sessions.readEvents({
      session,
      turn,
      afterSeq: records.at(-1)?.seq,
      pageSize: 1000,
    });
    if (!page.records.length) return records;
    records = [...records, ...page.records];
    if (records.at(-1)?.seq === page.headSeq) return records;
  }
}
