/** Why a search of memory or of documents found something. */

import { Badge } from "./controls";
import { sentence, words } from "./format";
import { Notice } from "./states";
import "./styles/hits.css";

const FOUND_BY: Record<string, string> = {
  lexical: "Shares words",
  semantic: "Close in meaning",
  entity: "Names the same thing",
  recency: "Recent",
  neighbour: "Next to a match",
};
const SIGNALS_SHOWN = 5;

interface Scored {
  score: number;
  signals: Record<string, number>;
  foundBy?: string[];
}

export function Reason({ of: { score, signals, foundBy = [] } }: { of: Scored }) {
  const parts = Object.entries(signals)
    .filter(([, value]) => Math.abs(value) >= 0.005)
    .sort(([, one], [, other]) => Math.abs(other) - Math.abs(one))
    .slice(0, SIGNALS_SHOWN)
    .map(
      ([name, value]) => `${words(name).toLowerCase()} ${value > 0 ? "+" : "−"}${Math.abs(value).toFixed(2)}`,
    );
  return (
    <div className="row wrap">
      {foundBy.map((search) => (
        <Badge key={search} tone="accent">
          {FOUND_BY[search] ?? words(search)}
        </Badge>
      ))}
      <small>
        <b>Score {score.toFixed(2)}</b> {parts.join(", ")}
      </small>
    </div>
  );
}

export function Degraded({ reasons = [] }: { reasons?: string[] }) {
  return reasons.map((reason) => (
    <Notice key={reason} tone="warning">
      The search was degraded. {sentence(reason)}
    </Notice>
  ));
}
