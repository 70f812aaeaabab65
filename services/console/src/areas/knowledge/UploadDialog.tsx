import { Unavailable } from "@retinue/client";
import { useEffect, useRef, useState } from "react";
import { useAction } from "~/api/queries";
import { Badge } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { plural, visible } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Problem } from "~/ui/states";
import { chunksOf, sizeOf, type Upload } from "./files";
import type { Target } from "./paths";

type Progress = "Sending" | "Sent" | Error;

interface Props {
  target: Target;
  uploads: Upload[];
  /** The names of the documents that are known to be there. */
  existing: Set<string>;
  onSent: (summary: string) => void;
  onClose: () => void;
}

/** Sends one file after another. It stays open if any fails, and then sends only those again. */
export function UploadDialog({ target, uploads, existing, onSent, onClose }: Props) {
  const [progress, setProgress] = useState(new Map<Upload, Progress>());
  const unchanged = useRef(0);
  const sending = useRef<AbortController>(undefined);
  useEffect(() => () => sending.current?.abort(), []);
  const accepted = uploads.filter((each) => !each.refusal);
  const refused = uploads.filter((each) => each.refusal);

  const send = useAction(
    async (client) => {
      sending.current = new AbortController();
      const { signal } = sending.current;
      let hasFailed = false;
      for (const upload of accepted.filter((each) => progress.get(each) !== "Sent")) {
        const note = (state: Progress) => setProgress((before) => new Map(before).set(upload, state));
        note("Sending");
        try {
          const response = await client.knowledge.putDocument(piecesOf(target, upload), { signal });
          unchanged.current += Number(response.unchanged);
          note("Sent");
        } catch (error) {
          signal.throwIfAborted();
          hasFailed = true;
          note(error as Error);
          if (error instanceof Unavailable) break;
        }
      }
      if (hasFailed) throw new Error("not every file was sent; upload again to send the rest");
    },
    () => {
      const parts = [
        `Uploaded ${plural(accepted.length - unchanged.current, "file")}`,
        unchanged.current && `${unchanged.current} unchanged`,
        refused.length && `${refused.length} left out`,
      ];
      onSent(`${parts.filter(Boolean).join(", ")}.`);
    },
  );
  const readers = target.installationWide
    ? "Every tenant can search them."
    : "Anyone who talks to an agent that lists the collection may be shown them.";
  return (
    <Dialog
      title={`Upload to ${target.collection}`}
      description={`A file replaces the document of the same name. ${readers}`}
      confirm={`Upload ${plural(accepted.length, "file")}`}
      action={send}
      isDisabled={!accepted.length}
      onClose={onClose}
    >
      <Scroller label="Files" className="uploads">
        <ul className="card hits">
          {[...refused, ...accepted].map((upload, index) => (
            <Row
              key={index}
              upload={upload}
              state={progress.get(upload)}
              replaces={existing.has(upload.name)}
            />
          ))}
        </ul>
      </Scroller>
    </Dialog>
  );
}

async function* piecesOf(target: Target, { name, file }: Upload) {
  yield { ...target, name };
  yield* chunksOf(file);
}

function Row({
  upload: { name, file, refusal },
  state,
  replaces,
}: {
  upload: Upload;
  state?: Progress;
  replaces: boolean;
}) {
  return (
    <li>
      <div className="row">
        <span className="grow">{visible(name)}</span>
        {refusal && <Badge tone="danger">Left out</Badge>}
        {!refusal && !state && replaces && <Badge tone="warning">Replaces</Badge>}
        {typeof state === "string" && <Badge tone={state === "Sent" ? "success" : "accent"}>{state}</Badge>}
        <small className="number">{sizeOf(file.size)}</small>
      </div>
      {refusal && <small>{refusal}</small>}
      {state instanceof Error && <Problem error={state} />}
    </li>
  );
}
