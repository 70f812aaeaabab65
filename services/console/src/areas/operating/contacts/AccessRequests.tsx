/** Unknown senders who ask to talk with the agent. */

import {
  type AccessRequest,
  type ApproveAccessResponse,
  RequestState,
} from "@retinue/client/api/contacts/v1/access_pb.js";
import { DoorOpen } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction, usePages } from "~/api/queries";
import { Time } from "~/ui/content";
import { Badge, Button, Checkbox, type Tone } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { visible } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { useChoice } from "../choices";
import { ReasonField } from "../TextField";
import { TabPage } from "../tabs";
import { senderOf } from "./channels";
import { HeldMessages } from "./HeldMessages";

const SHOWN = { open: "Open requests", all: "All requests" };
const STATES: Partial<Record<RequestState, [string, Tone]>> = {
  [RequestState.PENDING_GUARDIAN]: ["Waits for you", "warning"],
  [RequestState.VERIFICATION_PENDING]: ["Waits for their code", "accent"],
  [RequestState.ACTIVE]: ["Has access", "success"],
  [RequestState.DENIED]: ["Denied", "danger"],
  [RequestState.EXPIRED]: ["Expired", "neutral"],
};

export function AccessRequests() {
  const [shown, select] = useChoice("show", "Requests to show", SHOWN, "open");
  const query = usePages(
    ["access requests", shown],
    (client, pageToken) =>
      client.access.listAccessRequests({ onlyOpen: shown === "open", pageToken, pageSize: 50 }),
    3,
  );
  const requests = query.data?.pages.flatMap((page) => page.requests) ?? [];
  return (
    <TabPage tab="requests">
      <div className="toolbar operating-filters">{select}</div>
      <Scroller label="List of access requests">
        <Loaded query={query}>
          {() =>
            requests.length ? (
              <ul className="operating-rows">
                {requests.map((each) => (
                  <Row key={each.id} request={each} />
                ))}
              </ul>
            ) : (
              <Empty Icon={DoorOpen} title="No one asks for access">
                When an unknown sender writes over a channel, their request appears here by itself.
              </Empty>
            )
          }
        </Loaded>
        <MorePages query={query} />
        <HeldMessages />
      </Scroller>
    </TabPage>
  );
}

function Row({ request }: { request: AccessRequest }) {
  const mayWrite = useAccount().can("contacts.write");
  const [dialog, setDialog] = useState<"grant" | "deny">();
  const [granted, setGranted] = useState<ApproveAccessResponse>();
  const onClose = () => setDialog(undefined);
  const [label, tone] = STATES[request.state] ?? [];
  const isNew = request.state === RequestState.PENDING_GUARDIAN;
  const isOpen = isNew || request.state === RequestState.VERIFICATION_PENDING;
  const name = request.sender?.displayName;
  return (
    <li>
      <div className="stack tight">
        <div className="row wrap">
          <b>{senderOf(request.sender)}</b>
          <Badge tone={tone}>{label}</Badge>
        </div>
        <small>
          {name && `Goes by “${visible(name)}” · `}
          Asked <Time at={request.createTime} />
          {isOpen && (
            <>
              {" · expires "}
              <Time at={request.expireTime} />
            </>
          )}
        </small>
        <div role="status" className={granted && isOpen ? "notice accent" : "unseen"}>
          {granted && isOpen && (
            <>
              <p className="access-code">{granted.code}</p>
              Pass this code on yourself. They send it as a message with no other text. It expires{" "}
              <Time at={granted.codeExpireTime} />.
            </>
          )}
        </div>
      </div>
      {isOpen && mayWrite && (
        <div className="row">
          <Button look={isNew ? "primary" : "plain"} onClick={() => setDialog("grant")}>
            {isNew ? "Grant" : "New code"}
          </Button>
          <Button look="danger" onClick={() => setDialog("deny")}>
            Deny
          </Button>
        </div>
      )}
      {dialog === "grant" && <GrantDialog request={request} onGranted={setGranted} onClose={onClose} />}
      {dialog === "deny" && <DenyDialog request={request} onClose={onClose} />}
    </li>
  );
}

interface DialogProps {
  request: AccessRequest;
  onClose: () => void;
}

function GrantDialog({
  request,
  onGranted,
  onClose,
}: DialogProps & { onGranted(granted: ApproveAccessResponse): void }) {
  const [reason, setReason] = useState("");
  const grant = useAction(
    (client) => client.access.approveAccess({ id: request.id, reason }),
    (granted) => {
      onGranted(granted);
      onClose();
    },
  );
  return (
    <Dialog
      title="Grant access?"
      description={`You get a code for ${senderOf(request.sender)}, who has access after sending it. Any earlier code stops working.`}
      confirm="Make the code"
      action={grant}
      onClose={onClose}
    >
      <ReasonField value={reason} onChange={setReason} />
    </Dialog>
  );
}

function DenyDialog({ request, onClose }: DialogProps) {
  const [reason, setReason] = useState("");
  const [block, setBlock] = useState(false);
  const deny = useAction((client) => client.access.denyAccess({ id: request.id, block, reason }), onClose);
  return (
    <Dialog
      title="Deny access?"
      description={`The request of ${senderOf(request.sender)} is closed, and its code stops working.`}
      confirm="Deny access"
      isDangerous
      action={deny}
      onClose={onClose}
    >
      <ReasonField value={reason} onChange={setReason} />
      <Checkbox checked={block} onChange={(event) => setBlock(event.target.checked)}>
        Also block them, so that they cannot ask again
      </Checkbox>
    </Dialog>
  );
}
