/** What one turn did, or two side by side with their differences marked. */

import type { CallReport, TurnReport } from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { diffArrays, diffWordsWithSpace } from "diff";
import { type ReactNode, useMemo } from "react";
import { ENDINGS, usageText } from "~/conversation/records";
import { Code, Disclosure } from "~/ui/content";
import { Badge } from "~/ui/controls";
import { Patch } from "~/ui/Diff";
import { objectIn, plural, sentence, visible, words } from "~/ui/format";
import { Notice } from "~/ui/states";

const MATCHING_MILLISECONDS = 300;

interface AspectProps<T> {
  title: string;
  /** What each side is called. */
  labels: string[];
  sides: (T | undefined)[];
  children: (side: T, index: number) => ReactNode;
}

/** One row, with a cell for each side. */
export function Aspect<T>({ title, labels, sides, children }: AspectProps<T>) {
  return (
    <div className="aspect">
      <h3>{title}</h3>
      <div>
        {sides.map((side, index) => (
          <div key={index} className="stack tight">
            {sides.length > 1 && <small className="side-label">{labels[index]}</small>}
            {(side && children(side, index)) || <p className="muted">{side ? "None" : "Not run"}</p>}
          </div>
        ))}
      </div>
    </div>
  );
}

export function SideHeadings({ labels }: { labels: string[] }) {
  if (labels.length < 2) return null;
  return (
    <div className="side-headings" aria-hidden>
      {labels.map((label, index) => (
        <b key={index}>{label}</b>
      ))}
    </div>
  );
}

export function Reports({ labels, reports }: { labels: string[]; reports: (TurnReport | undefined)[] }) {
  const row = { labels, sides: reports };
  const [before, after] = reports;
  const calls = before && after && diffArrays(before.calls, after.calls, { comparator: isSameCall });
  return (
    <>
      <Aspect title="Answer" {...row}>
        {({ answer }, side) =>
          answer && <Answer text={answer} other={reports[1 - side]?.answer} side={side} />
        }
      </Aspect>
      {reports.some((each) => each?.calls.length) && (
        <Aspect title="Tool calls" {...row}>
          {(report, side) => {
            const own = calls?.flatMap((part) => ((side ? part.added : part.removed) ? part.value : []));
            const mark = (call: CallReport) =>
              own?.includes(call) ? (side ? "added" : "removed") : undefined;
            return (
              report.calls[0] &&
              report.calls.map((call, at) => <Call key={at} call={call} mark={mark(call)} />)
            );
          }}
        </Aspect>
      )}
      {reports.some((each) => each?.files.length) && (
        <Aspect title="Files" {...row}>
          {({ files }) => files[0] && files.map(({ path, patch }) => <Patch key={path} patch={patch} />)}
        </Aspect>
      )}
      <Aspect title="Ending" {...row}>
        {({ status, message, modelCalls, usage }) => (
          <>
            <div className="row wrap">
              <Badge tone={ENDINGS[status]?.tone}>{ENDINGS[status]?.label}</Badge>
              <small>
                {[plural(modelCalls, "model call"), usageText(usage)].filter(Boolean).join(" · ")}
              </small>
            </div>
            {message && <p className="prose">{sentence(message)}</p>}
          </>
        )}
      </Aspect>
    </>
  );
}

/** The words that only this side has are marked: as removed on the first side, and as added on the second. */
function Answer({ text, other, side }: { text: string; other?: string; side: number }) {
  const parts = useMemo(() => {
    if (!other) return undefined;
    const [before, after] = side ? [other, text] : [text, other];
    return diffWordsWithSpace(before, after, { timeout: MATCHING_MILLISECONDS });
  }, [text, other, side]);
  const Mark = side ? "ins" : "del";
  return (
    <p className="prose">
      {parts?.map(({ value, added, removed }, index) => {
        if (!added && !removed) return visible(value);
        return added === Boolean(side) && <Mark key={index}>{visible(value)}</Mark>;
      }) ?? visible(text)}
    </p>
  );
}

function Call({ call, mark }: { call: CallReport; mark?: "added" | "removed" }) {
  const remarks = [call.subagent && `by ${call.subagent}`, call.approval, words(call.reason).toLowerCase()];
  const summary = (
    <span className="grow">
      {mark && <span className="unseen">Only on this side: </span>}
      <code className="call-text">
        <b>{call.tool}</b> {visible(call.arguments)}
      </code>
      <small>{remarks.filter(Boolean).join(" · ")}</small>
    </span>
  );
  return (
    <div className={`reported-call ${mark ?? ""}`}>
      <Disclosure summary={summary}>
        <Code text={call.result || "No result."} />
      </Disclosure>
    </div>
  );
}

export function Diverged({ call, because }: { call: CallReport; because: string }) {
  return (
    <Notice tone="danger">
      It stopped at this call, since {because}:{" "}
      <code>
        {call.tool} {visible(call.arguments)}
      </code>
    </Notice>
  );
}

function isSameCall(one: CallReport, other: CallReport): boolean {
  return one.tool === other.tool && one.approval === other.approval && canonical(one) === canonical(other);
}

/** Arguments are the same whatever the order of their keys. */
function canonical(call: CallReport): string {
  return JSON.stringify(objectIn(call.arguments) ?? call.arguments, (_, value) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value,
  );
}
