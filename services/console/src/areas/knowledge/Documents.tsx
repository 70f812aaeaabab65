import { type Document, DocumentState } from "@retinue/client/api/memory/v1/knowledge_pb.js";
import { Trash2 } from "lucide-react";
import { useState } from "react";
import { useAction } from "~/api/queries";
import { Time } from "~/ui/content";
import { Badge, Button, type Tone } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { count, sentence, visible, words } from "~/ui/format";
import { sizeOf } from "./files";
import type { Target } from "./paths";

const TONES: Partial<Record<DocumentState, Tone>> = {
  [DocumentState.INDEXING]: "accent",
  [DocumentState.READY]: "success",
  [DocumentState.FAILED]: "danger",
};

interface Props {
  target: Target;
  documents: Document[];
  mayChange: boolean;
}

export function Documents({ target, documents, mayChange }: Props) {
  const [removing, setRemoving] = useState("");
  const ready = new Set(
    documents.filter((each) => each.state === DocumentState.READY).map((each) => each.name),
  );
  return (
    <>
      <table className="table documents">
        <thead>
          <tr>
            <th>Document</th>
            <th className="progress">State</th>
            <th className="number wide-only">Passages</th>
            <th className="number wide-only">Size</th>
            <th className="number wide-only">Added</th>
            {mayChange && (
              <th className="action">
                <span className="unseen">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {documents.map(({ name, digest, state, error, passages, indexedPassages, size, createTime }) => (
            <tr key={`${name} ${digest}`}>
              <td>
                <b>{visible(name)}</b>
                {error && <small className="error">{sentence(error)}</small>}
                {state !== DocumentState.READY && ready.has(name) && (
                  <small>Searches still find the earlier version.</small>
                )}
              </td>
              <td>
                <Badge tone={TONES[state]}>{words(DocumentState[state])}</Badge>
                {state === DocumentState.INDEXING && (
                  <progress aria-label="Indexed passages" value={indexedPassages} max={passages} />
                )}
              </td>
              <td className="number muted wide-only">{passages ? count(passages) : "–"}</td>
              <td className="number muted wide-only">{sizeOf(Number(size))}</td>
              <td className="number muted wide-only">
                <Time at={createTime} />
              </td>
              {mayChange && (
                <td className="number">
                  <Button
                    look="quiet"
                    small
                    Icon={Trash2}
                    aria-label={`Remove ${name}`}
                    onClick={() => setRemoving(name)}
                  />
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
      {removing && <RemoveDialog target={target} name={removing} onClose={() => setRemoving("")} />}
    </>
  );
}

function RemoveDialog({ target, name, onClose }: { target: Target; name: string; onClose: () => void }) {
  const remove = useAction(
    (client) => client.knowledge.removeDocuments({ ...target, names: [name] }),
    onClose,
  );
  return (
    <Dialog
      title="Remove this document"
      description={`Every version of ${visible(name)} is deleted, and no search finds it again. This cannot be undone.`}
      confirm="Remove"
      isDangerous
      action={remove}
      onClose={onClose}
    />
  );
}
