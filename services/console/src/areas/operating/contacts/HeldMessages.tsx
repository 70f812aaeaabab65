/** The messages that wait for the guardian, because of their channel's policy. */

import type { HeldMessage } from "@retinue/client/api/contacts/v1/access_pb.js";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction, usePages } from "~/api/queries";
import { Code, Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { plural } from "~/ui/format";
import { MorePages, Problem } from "~/ui/states";
import { ReasonField } from "../TextField";
import { senderOf } from "./channels";

/** It shows nothing while there are none. */
export function HeldMessages() {
  const query = usePages(
    ["held messages"],
    (client, pageToken) => client.access.listHeldMessages({ pageToken }),
    10,
  );
  const messages = query.data?.pages.flatMap((page) => page.messages) ?? [];
  if (!messages.length && !query.error) return null;
  return (
    <>
      <h2 className="toolbar held-heading">Held messages</h2>
      <Problem error={query.error} />
      <ul className="operating-rows">
        {messages.map((each) => (
          <Row key={each.id} held={each} />
        ))}
      </ul>
      <MorePages query={query} />
    </>
  );
}

function Row({ held: { id, message, createTime } }: { held: HeldMessage }) {
  const mayWrite = useAccount().can("contacts.write");
  const [letThrough, setLetThrough] = useState<boolean>();
  const [reason, setReason] = useState("");
  const onClose = () => setLetThrough(undefined);
  const resolve = useAction(
    (client) => client.access.resolveHeldMessage({ id, letThrough, reason }),
    onClose,
  );
  const attachments = message?.attachments.length ?? 0;
  return (
    <li>
      <div className="stack tight">
        <div className="row wrap">
          <b>{senderOf(message?.sender)}</b>
          <small>
            <Time at={createTime} />
            {attachments > 0 && ` · ${plural(attachments, "attachment")}`}
          </small>
        </div>
        {message?.text && <Code text={message.text} />}
      </div>
      {mayWrite && (
        <div className="row">
          <Button onClick={() => setLetThrough(true)}>Release</Button>
          <Button look="danger" onClick={() => setLetThrough(false)}>
            Drop
          </Button>
        </div>
      )}
      {letThrough !== undefined && (
        <Dialog
          title={letThrough ? "Release this message?" : "Drop this message?"}
          description={letThrough ? "The agent reads it, and answers." : "It is erased, and gets no answer."}
          confirm={letThrough ? "Release it" : "Drop it"}
          isDangerous={!letThrough}
          action={resolve}
          onClose={onClose}
        >
          <ReasonField value={reason} onChange={setReason} />
        </Dialog>
      )}
    </li>
  );
}
