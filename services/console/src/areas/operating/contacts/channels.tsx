/** Showing, adding and changing a contact's channels. */

import type { Sender } from "@retinue/client/api/common/v1/channels_pb.js";
import {
  type Channel,
  ChannelPolicy,
  ChannelStatus,
  type Contact,
} from "@retinue/client/api/contacts/v1/contacts_pb.js";
import { useState } from "react";
import { useLocation } from "wouter";
import { useAction } from "~/api/queries";
import { Badge, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { visible, words } from "~/ui/format";
import { Select } from "../choices";
import { ReasonField, TextField } from "../TextField";
import { tabPath } from "../tabs";

const TYPES = ["sms", "whatsapp", "telegram", "email", "slack", "voice"];
const STATUSES = {
  [ChannelStatus.ACTIVE]: "Active: has access",
  [ChannelStatus.PENDING]: "Pending: is being verified",
  [ChannelStatus.UNVERIFIED]: "Unverified: may ask for access",
  [ChannelStatus.REVOKED]: "Revoked: may ask again",
  [ChannelStatus.BLOCKED]: "Blocked: cannot ask",
};
const POLICIES = {
  [ChannelPolicy.ALLOW]: "Answer them",
  [ChannelPolicy.ESCALATE]: "Hold each for the guardian",
  [ChannelPolicy.DENY]: "Refuse them",
};

export const identityOf = (channel: Channel) => visible(channel.externalUserId || channel.address);

/** By their identity, since their name is only their own claim. */
export const senderOf = (sender?: Sender) =>
  `${sender?.channelType} ${visible(sender?.externalUserId ?? "")}`;

export function StatusBadge({ channel: { status, policy } }: { channel: Channel }) {
  if (status !== ChannelStatus.ACTIVE) {
    return (
      <Badge tone={status === ChannelStatus.BLOCKED ? "danger" : "neutral"}>
        {words(ChannelStatus[status])}
      </Badge>
    );
  }
  if (policy === ChannelPolicy.ESCALATE) return <Badge tone="warning">Messages held</Badge>;
  if (policy === ChannelPolicy.DENY) return <Badge tone="danger">Messages refused</Badge>;
  return <Badge tone="success">Active</Badge>;
}

/** Without a contact, it makes one. */
export function AddChannel({ contact, onClose }: { contact?: Contact; onClose: () => void }) {
  const [, navigate] = useLocation();
  const [name, setName] = useState("");
  const [type, setType] = useState("");
  const [identity, setIdentity] = useState("");
  const [reason, setReason] = useState("");
  const channel = {
    type: type.trim(),
    address: identity.trim(),
    externalUserId: identity.trim(),
    status: ChannelStatus.ACTIVE,
  };
  const add = useAction(
    (client) =>
      client.contacts.putContact({ id: contact?.id, displayName: name.trim(), channels: [channel], reason }),
    (added) => {
      onClose();
      if (!contact) navigate(tabPath("contacts", added.contact?.id));
    },
  );
  const description = contact
    ? "The channel gets access at once, without verification."
    : "They get access at once, without verification. If a contact already has this channel, that one is updated.";
  return (
    <Dialog
      title={contact ? "Add a channel" : "New contact"}
      description={description}
      confirm="Add"
      action={add}
      onClose={onClose}
    >
      {!contact && <TextField label="Name" required maxLength={320} value={name} onChange={setName} />}
      <TextField
        label="Channel"
        required
        list="channel-types"
        placeholder="Such as sms or telegram"
        maxLength={32}
        value={type}
        onChange={setType}
      />
      <datalist id="channel-types">
        {TYPES.map((each) => (
          <option key={each} value={each} />
        ))}
      </datalist>
      <TextField
        label="Identity"
        hint="Their phone number, email address, or user id on that channel."
        required
        maxLength={320}
        value={identity}
        onChange={setIdentity}
      />
      <ReasonField value={reason} onChange={setReason} />
    </Dialog>
  );
}

export function ChangeAccess({ channel, onClose }: { channel: Channel; onClose: () => void }) {
  const [changes, setChanges] = useState<{ status?: ChannelStatus; policy?: ChannelPolicy }>({});
  const [reason, setReason] = useState("");
  const bound = (name: keyof typeof changes) => ({
    value: changes[name] ?? channel[name],
    onChange: (value: string) => setChanges({ ...changes, [name]: Number(value) }),
  });
  const save = useAction(
    (client) => client.contacts.updateChannel({ id: channel.id, ...changes, reason }),
    onClose,
  );
  return (
    <Dialog
      title="Change access"
      description={`For ${channel.type} ${identityOf(channel)}, from its next message on.`}
      confirm="Save"
      action={save}
      isDisabled={!Object.keys(changes).length}
      onClose={onClose}
    >
      <Field label="Status">
        <Select options={STATUSES} {...bound("status")} />
      </Field>
      <Field label="Its messages, while it is active">
        <Select options={POLICIES} {...bound("policy")} />
      </Field>
      <ReasonField value={reason} onChange={setReason} />
    </Dialog>
  );
}
