/** How each revision has done with real traffic, and how sure those figures are. */

import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type {
  CompareRevisionsResponse,
  Estimate,
  Measure,
} from "@retinue/client/api/sessions/v1/rollouts_pb.js";
import { ChartNoAxesColumn } from "lucide-react";
import { Link } from "wouter";
import { usePages, useRead } from "~/api/queries";
import { turnPath } from "~/conversation/sessions";
import { setParameters, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Badge } from "~/ui/controls";
import { cost, duration, plural, scoreText } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { revisionText, revisionTitle, type Standing, StateBadge } from "./common";

const DAYS = [1, 7, 30, 90];
const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const seconds = (value: number) => duration(1000 * value);
/** `isShare` is for those that run from 0 to 1. Of these more is better, and of the others less. */
const MEASURES = [
  { field: "completion", title: "Completed", format: percent, isShare: true },
  { field: "feedback", title: "Mean feedback", format: (score: number) => score.toFixed(2), isShare: true },
  { field: "cost", title: "Mean cost", format: cost, isShare: false },
  { field: "latency", title: "Median time", format: seconds, isShare: false },
  { field: "latencyP95", title: "95th percentile of time", format: seconds, isShare: false },
] as const;
type Kind = (typeof MEASURES)[number];

export function Comparison({ agent }: { agent: Standing }) {
  const { name, candidate, percent, live } = agent;
  const chosen = Number(useParameters()("days"));
  const days = DAYS.includes(chosen) ? chosen : candidate ? 0 : 30;
  const query = useRead(
    ["agents", "comparison", name, days, live, candidate, percent],
    (client) =>
      client.agents.compareRevisions(
        days ? { name, since: timestampFromMs(Date.now() - days * 86_400_000) } : { name, rolloutOnly: true },
      ),
    { everySeconds: 30 },
  );
  return (
    <>
      <div className="toolbar">
        <select
          aria-label="Period"
          value={days || ""}
          onChange={(event) => setParameters({ days: event.target.value })}
        >
          {candidate > 0 && <option value="">This rollout</option>}
          {DAYS.map((each) => (
            <option key={each} value={each}>
              {each === 1 ? "Last 24 hours" : `Last ${each} days`}
            </option>
          ))}
        </select>
        <small className="grow">
          {days
            ? "Revisions may have had different users and hours, so a difference may have another cause."
            : "Only the turns that the rollout assigned, since its share last changed."}
        </small>
      </div>
      <Scroller label="Comparison of revisions">
        <Loaded query={query}>{(compared) => <Measures agent={agent} compared={compared} />}</Loaded>
        <RecentFeedback name={name} />
      </Scroller>
    </>
  );
}

function Measures({ agent, compared }: { agent: Standing; compared: CompareRevisionsResponse }) {
  if (!compared.revisions.length) {
    return (
      <Empty Icon={ChartNoAxesColumn} title="No turn has ended in this period">
        Tests and backtests do not count.
      </Empty>
    );
  }
  return (
    <div className="padded stack">
      <p className="muted">
        Turns since <Time at={compared.since} />, with 95% intervals. Differences are from{" "}
        {revisionText(compared.baselineRevision)}. A unit is a user, or a session that has none.
      </p>
      {MEASURES.map((kind) => {
        const bounds = compared.revisions.map((each) => each[kind.field]?.estimate);
        const most = kind.isShare
          ? 1
          : 1.1 * Math.max(...bounds.map((each) => each?.high ?? each?.value ?? 0));
        return (
          <section key={kind.field} className="card measure" aria-label={kind.title}>
            <h2>{kind.title}</h2>
            <ul>
              {compared.revisions.map(({ revision, [kind.field]: measure }) => (
                <li key={revision}>
                  <span className="row">
                    {revisionTitle(revision)} <StateBadge agent={agent} revision={revision} />
                  </span>
                  <Figure kind={kind} measure={measure} most={most || 1} />
                </li>
              ))}
            </ul>
          </section>
        );
      })}
    </div>
  );
}

function Figure({ kind, measure, most }: { kind: Kind; measure?: Measure; most: number }) {
  if (!measure?.estimate) return <span className="muted">No data</span>;
  const { estimate, difference, turns, units } = measure;
  const { value, low, high } = estimate;
  const place = (at: number) => `${(100 * at) / most}%`;
  return (
    <>
      <span className="value">
        <b>{kind.format(value)}</b> <small>{interval(estimate, kind.format)}</small>
      </span>
      <div className="interval">
        <div
          className={low === undefined || high === undefined ? "open" : undefined}
          style={{ left: place(low ?? 0), width: place((high ?? most) - (low ?? 0)) }}
        />
        <i style={{ left: place(value) }} />
      </div>
      <small>
        {plural(turns, "turn")}, {plural(units, "unit")}
      </small>
      {difference && <Difference kind={kind} difference={difference} />}
    </>
  );
}

function Difference({ kind, difference }: { kind: Kind; difference: Estimate }) {
  const { value, low = -Infinity, high = Infinity } = difference;
  const signed = (each: number) => (each < 0 ? "−" : "+") + kind.format(Math.abs(each));
  const isBetter = value > 0 === kind.isShare;
  return (
    <span className="difference">
      {low > 0 || high < 0 ? (
        <Badge tone={isBetter ? "success" : "danger"}>{isBetter ? "Better" : "Worse"}</Badge>
      ) : (
        <Badge>May be chance</Badge>
      )}{" "}
      {signed(value)} <small>{interval(difference, signed)}</small>
    </span>
  );
}

function interval({ low, high }: Estimate, format: (value: number) => string): string {
  if (low === undefined && high === undefined) return "too few for an interval";
  return [low, high].map((bound) => (bound === undefined ? "?" : format(bound))).join(" to ");
}

function RecentFeedback({ name }: { name: string }) {
  const query = usePages(["feedback", "of agent", name], (client, pageToken) =>
    client.sessions.listFeedback({ agent: name, pageToken, pageSize: 20 }),
  );
  if (query.data?.pages[0]?.feedback.length === 0) return null;
  return (
    <>
      <h2 className="toolbar">Latest feedback</h2>
      <Loaded query={query}>
        {({ pages }) => (
          <ul className="list">
            {pages
              .flatMap((page) => page.feedback)
              .map(({ session, turn, author, user, score, comment, revision, updateTime }) => (
                <li key={`${session} ${turn} ${author}`}>
                  <Link href={turnPath(session, turn)}>
                    <div className="row">
                      {score !== undefined && (
                        <Badge tone={score < 0.5 ? "danger" : "success"}>{scoreText(score)}</Badge>
                      )}
                      <span className="truncate">{comment}</span>
                    </div>
                    <small>
                      {revisionTitle(revision)} · {author || user} · <Time at={updateTime} />
                    </small>
                  </Link>
                </li>
              ))}
          </ul>
        )}
      </Loaded>
      <MorePages query={query} />
    </>
  );
}
