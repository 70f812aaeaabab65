/** Adding, correcting and forgetting. Each dialog names the owner of the memory that it changes. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ForgetRequestSchema } from "@retinue/client/api/memory/v1/memory_pb.js";
import type { Item } from "@retinue/client/api/memory/v1/values_pb.js";
import { useState } from "react";
import { useLocation } from "wouter";
import { useAction } from "~/api/queries";
import { Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { KindOptions, kindNamed, ownerOf } from "./common";
import { itemPath, memoryPath } from "./paths";

interface Props {
  user: string;
  onClose: () => void;
}

export function Statement({ value, onChange }: { value: string; onChange: (value: string) => void }) {
  return (
    <Field label="Statement" hint="A sentence that stands on its own, of up to 1,000 characters.">
      <textarea rows={3} value={value} onChange={(event) => onChange(event.target.value)} />
    </Field>
  );
}

function useOpening({ user, onClose }: Props) {
  const [, navigate] = useLocation();
  return ({ item }: { item?: Item }) => {
    onClose();
    navigate(itemPath(user, item?.id ?? ""));
  };
}

export function AddDialog({ user, onClose }: Props) {
  const [statement, setStatement] = useState("");
  const [kind, setKind] = useState("fact");
  const [subject, setSubject] = useState("");
  const claim = { statement: statement.trim(), kind: kindNamed(kind), subject: subject.trim() };
  const add = useAction((client) => client.memory.addItem({ user, claim }), useOpening({ user, onClose }));
  return (
    <Dialog
      title="Add an item"
      description={`It goes into the memory of ${ownerOf(user)}, as confirmed.`}
      confirm="Add"
      action={add}
      isDisabled={!claim.statement}
      onClose={onClose}
    >
      <Statement value={statement} onChange={setStatement} />
      <Field label="Kind">
        <select value={kind} onChange={(event) => setKind(event.target.value)}>
          <KindOptions />
        </select>
      </Field>
      <Field
        label="Subject"
        hint="What it is about, such as “home city”. Items of one kind and subject are compared."
      >
        <input
          value={subject}
          placeholder="Optional"
          maxLength={200}
          onChange={(event) => setSubject(event.target.value)}
        />
      </Field>
    </Dialog>
  );
}

export function CorrectDialog({ user, item, onClose }: Props & { item: Item }) {
  const [statement, setStatement] = useState(item.statement);
  const correct = useAction(
    (client) => client.memory.correctItem({ user, id: item.id, statement: statement.trim() }),
    useOpening({ user, onClose }),
  );
  return (
    <Dialog
      title="Correct this item"
      description={`This changes the memory of ${ownerOf(user)}. The old statement stays in the item's history.`}
      confirm="Save"
      action={correct}
      isDisabled={["", item.statement].includes(statement.trim())}
      onClose={onClose}
    >
      <Statement value={statement} onChange={setStatement} />
    </Dialog>
  );
}

export interface Forgettable {
  title: string;
  consequence: string;
  what: MessageInitShape<typeof ForgetRequestSchema>["what"];
  quote?: string;
}

export function ForgetDialog({ user, title, consequence, what, quote, onClose }: Props & Forgettable) {
  const [, navigate] = useLocation();
  const forget = useAction(
    (client) => client.memory.forget({ user, what }),
    () => {
      onClose();
      if (what?.case === "item" || what?.case === "everything") navigate(memoryPath(user), { replace: true });
    },
  );
  return (
    <Dialog
      title={title}
      description={`This deletes from the memory of ${ownerOf(user)}, and cannot be undone. ${consequence} Sessions keep their own record of what was said.`}
      confirm="Forget"
      isDangerous
      action={forget}
      onClose={onClose}
    >
      {quote && <p className="card truncate">{quote}</p>}
    </Dialog>
  );
}
