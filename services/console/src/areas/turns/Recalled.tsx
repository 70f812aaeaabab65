/** The memories and passages that a turn was shown, and why. */

import type { MemoryRecalled, RecallReason, TurnEnded } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { Brain } from "lucide-react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { collectionPath } from "~/areas/knowledge/paths";
import { itemPath, memoryPath } from "~/areas/memory/paths";
import { sourceOf } from "~/conversation/messages";
import { contentOf } from "~/conversation/records";
import { sessionPath } from "~/conversation/sessions";
import { Whole } from "~/conversation/Whole";
import { queryOf } from "~/ui/address";
import { Badge } from "~/ui/controls";
import { count, duration, plural, sentence } from "~/ui/format";
import { Scroller, Section } from "~/ui/Page";
import { Reason } from "~/ui/Reason";
import { Empty, Loaded, Notice } from "~/ui/states";
import { bodyOf, memoriesIn, passagesIn } from "./evidence";
import { NO_MANIFEST, useManifest } from "./manifests";
import type { Step } from "./steps";

const [MEMORIES, PASSAGES] = ["memory_recall", "knowledge_passages"];
const SEARCHES = ["memory_search", "knowledge_search"];
// The blocks that no search chooses: their titles, and why they are there.
const STANDING: Record<string, [string, string]> = {
  memory_profile: ["Profile", "what the user has said of themselves; shown whatever the message"],
  memory_project: ["Project", "learned in other sessions on this project; shown whatever the message"],
  memory_conflict: ["Conflict", "two memories disagree, so the model was told to ask"],
  memory_left_out: ["Left out", "what context selection kept back"],
};

interface Props {
  session: string;
  user: string;
  turn: number;
  steps: Step[];
  ended?: TurnEnded;
}

export function Recalled({ session, user, turn, steps, ended }: Props) {
  const recalls = steps.filter((step) => step.kind === "recall").map((step) => step.record);
  const first = steps.find((step) => step.kind === "model" || step.kind === "retry")?.record.step;
  const numbers = [...new Set([...(first ? [first] : []), ...recalls.map((record) => record.step)])];
  const searches = steps.filter((step) => step.call?.result && SEARCHES.includes(step.title));
  const cited = new Set(ended?.citations.map((citation) => citation.marker));
  return (
    <Scroller label="Recalled">
      <div className="reading padded stack loose">
        <h2 className="unseen">Recalled</h2>
        {numbers.map((step) => (
          <Unasked
            key={step}
            call={{ session, turn, step }}
            user={user}
            recall={contentOf(
              recalls.findLast((record) => record.step === step),
              "memoryRecalled",
            )}
            cited={cited}
          />
        ))}
        {searches.map(({ key, title, detail, call }) => (
          <Section
            key={key}
            title={title === "memory_search" ? "Memories" : "Passages"}
            aside={`the agent searched for “${detail}”; best first`}
          >
            {call?.result && (
              <Whole session={session} record={call.result}>
                {(whole) => (
                  <Found
                    block={contentOf(whole, "toolResult")?.output?.value ?? ""}
                    cited={cited}
                    query={detail}
                  />
                )}
              </Whole>
            )}
          </Section>
        ))}
        <Empty Icon={Brain} title="Nothing was recalled">
          No memory or passage was added to this turn. A step's details list what it kept from earlier turns.
        </Empty>
      </div>
    </Scroller>
  );
}

interface UnaskedProps {
  call: { session: string; turn: number; step: number };
  user: string;
  recall?: MemoryRecalled;
  cited: Set<string>;
}

function Unasked({ call, user, recall, cited }: UnaskedProps) {
  const { can } = useAccount();
  const query = useManifest(call);
  return (
    <Loaded query={query}>
      {(found) => {
        if (!found) return <Notice>{NO_MANIFEST}</Notice>;
        const entry = (name: string) => found.manifest?.entries.findLast((each) => each.name === name);
        const block = (name: string) => found.texts[entry(name)?.textId ?? ""];
        const [memories, passages] = [block(MEMORIES), block(PASSAGES)];
        return (
          <>
            {recall?.degraded.map((reason) => (
              <Notice key={reason} tone="warning">
                Recall was degraded. {sentence(reason)}
              </Notice>
            ))}
            {memories && (
              <Section
                title="Memories"
                aside={`found for the message; ${recall ? summaryOf(recall) : "best first"}`}
              >
                <Found block={memories} reasons={recall?.reasons} cited={cited} />
              </Section>
            )}
            {passages && (
              <Section title="Passages" aside="found for the message in the agent's collections; best first">
                <Found block={passages} byMarker={entry(PASSAGES)?.found} cited={cited} />
              </Section>
            )}
            {Object.entries(STANDING).map(([name, [title, why]]) => {
              const text = block(name);
              return (
                text && (
                  <Section key={name} title={title} aside={why}>
                    <p className="card prose">{bodyOf(text)}</p>
                    {can("memory.read") && (
                      <small>
                        <Link href={memoryPath(user, name === "memory_conflict" ? "conflicts" : "")}>
                          Open this memory
                        </Link>
                      </small>
                    )}
                  </Section>
                )
              );
            })}
          </>
        );
      }}
    </Loaded>
  );
}

function summaryOf({ tokens, milliseconds, hitsLeftOut }: MemoryRecalled): string {
  const leftOut = hitsLeftOut ? `; ${count(hitsLeftOut)} more did not fit or were shown already` : "";
  return `${plural(tokens, "token")} in ${duration(milliseconds)}${leftOut}`;
}

interface FoundProps {
  block: string;
  /** For memories, in their order. */
  reasons?: RecallReason[];
  /** For passages. */
  byMarker?: Record<string, RecallReason>;
  cited: Set<string>;
  /** What the agent searched for. A link to a collection repeats that search. */
  query?: string;
}

function Found({ block, reasons = [], byMarker = {}, cited, query }: FoundProps) {
  const { can, user } = useAccount();
  const mayOpenCollections = can("memory.read") && !user;
  const passages = passagesIn(block);
  const memories = passages.length ? [] : memoriesIn(block);
  if (!passages.length && !memories.length) return <p className="card prose muted">{bodyOf(block)}</p>;
  return (
    <ol className="card hits">
      {passages.map((passage) => {
        const { collection, marker } = passage;
        const reason = byMarker[marker];
        return (
          <li key={marker}>
            <div className="row wrap">
              <b>{sourceOf(passage)}</b>
              <small className="grow">
                in{" "}
                {mayOpenCollections ? (
                  <Link href={collectionPath(collection, { query })}>{collection}</Link>
                ) : (
                  collection
                )}
              </small>
              {cited.has(marker) && <Badge tone="success">Cited in the answer</Badge>}
            </div>
            <p className="prose">{passage.text}</p>
            {reason && <Reason of={reason} />}
          </li>
        );
      })}
      {memories.map((text, index) => {
        const [, when, said] = /^(?:\[([^\]]*)\] )?([^\n]*)/.exec(text) ?? [];
        const around = text
          .split("\n")
          .slice(1)
          .map((line) => line.trim());
        const reason = reasons.length === memories.length ? reasons[index] : undefined;
        return (
          <li key={index}>
            <p className="prose">
              {said}{" "}
              <small>
                {when} {reason && <Source reason={reason} />}
              </small>
            </p>
            {around.length > 0 && <small className="prose">{around.join("\n")}</small>}
            {reason && <Reason of={reason} />}
          </li>
        );
      })}
    </ol>
  );
}

/** A link to the memory itself. Memory may have corrected or forgotten it since. */
function Source({ reason: { item, session, messageId } }: { reason: RecallReason }) {
  const { can, user } = useAccount();
  if (session) return <Link href={sessionPath(session) + queryOf({ at: messageId })}>Open the session</Link>;
  return item && can("memory.read") ? <Link href={itemPath(user, item)}>Open the item</Link> : null;
}
