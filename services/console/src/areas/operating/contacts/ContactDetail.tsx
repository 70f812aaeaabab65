import { type Channel, type Contact, Role } from "@retinue/client/api/contacts/v1/contacts_pb.js";
import { Pencil, Plus } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction, useRead } from "~/api/queries";
import { Facts, Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { count, visible } from "~/ui/format";
import { Scroller, Section } from "~/ui/Page";
import { Loaded } from "~/ui/states";
import { ReasonField, TextField } from "../TextField";
import { AddChannel, ChangeAccess, identityOf, StatusBadge } from "./channels";

export function ContactDetail({ id }: { id: string }) {
  const query = useRead(
    ["contact", id],
    async (client) => (await client.contacts.getContact({ id })).contact as Contact,
    { everySeconds: 15 },
  );
  return (
    <Scroller label="The contact">
      <Loaded query={query}>{(contact) => <Details contact={contact} />}</Loaded>
    </Scroller>
  );
}

function Details({ contact }: { contact: Contact }) {
  const mayWrite = useAccount().can("contacts.write");
  const [dialog, setDialog] = useState<"edit" | "add" | Channel>();
  const onClose = () => setDialog(undefined);
  return (
    <div className="padded stack loose operating-detail">
      <div className="stack">
        <div className="row">
          <h2 className="grow">{visible(contact.displayName)}</h2>
          {mayWrite && (
            <Button Icon={Pencil} onClick={() => setDialog("edit")}>
              Edit
            </Button>
          )}
        </div>
        <Facts
          of={{
            Role: contact.role === Role.GUARDIAN ? "Guardian, who owns this tenant" : "Contact",
            Relationship: visible(contact.relationship),
            "Preferred tone": visible(contact.preferredTone),
            Expects: visible(contact.responseExpectation),
            Messages: count(contact.interactionCount),
            "Last wrote": contact.lastInteractionTime && <Time at={contact.lastInteractionTime} />,
            Added: <Time at={contact.createTime} />,
            Id: <code>{contact.id}</code>,
          }}
        />
      </div>
      <Section title="Channels">
        {contact.channels.map((channel) => (
          <div key={channel.id} className="card row wrap">
            <span className="row wrap grow">
              <b>{channel.type}</b>
              <span className="truncate">{identityOf(channel)}</span>
              <StatusBadge channel={channel} />
            </span>
            {mayWrite && <Button onClick={() => setDialog(channel)}>Change access</Button>}
          </div>
        ))}
        {mayWrite && (
          <div>
            <Button Icon={Plus} onClick={() => setDialog("add")}>
              Add a channel
            </Button>
          </div>
        )}
      </Section>
      {dialog === "edit" && <EditContact contact={contact} onClose={onClose} />}
      {dialog === "add" && <AddChannel contact={contact} onClose={onClose} />}
      {typeof dialog === "object" && <ChangeAccess channel={dialog} onClose={onClose} />}
    </div>
  );
}

type Editable = "displayName" | "relationship" | "preferredTone" | "responseExpectation";

function EditContact({ contact, onClose }: { contact: Contact; onClose: () => void }) {
  // Only what was typed is sent, so that someone else's change to another field stays.
  const [changes, setChanges] = useState<Partial<Record<Editable, string>>>({});
  const [reason, setReason] = useState("");
  const bound = (name: Editable) => ({
    value: changes[name] ?? contact[name],
    onChange: (value: string) => setChanges({ ...changes, [name]: value }),
  });
  const save = useAction(
    (client) => client.contacts.putContact({ id: contact.id, ...changes, reason }),
    onClose,
  );
  return (
    <Dialog
      title="Edit the contact"
      description="The agent reads these details, and may repeat them to the contact."
      confirm="Save"
      action={save}
      isDisabled={changes.displayName?.trim() === ""}
      onClose={onClose}
    >
      <TextField label="Name" maxLength={320} {...bound("displayName")} />
      <TextField label="Relationship" maxLength={1000} {...bound("relationship")} />
      <TextField label="Preferred tone" maxLength={1000} {...bound("preferredTone")} />
      <TextField
        label="Expects"
        hint="How soon or how fully they expect an answer."
        maxLength={1000}
        {...bound("responseExpectation")}
      />
      <ReasonField value={reason} onChange={setReason} />
    </Dialog>
  );
}
