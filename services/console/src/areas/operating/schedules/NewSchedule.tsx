import { useState } from "react";
import { useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { useAction, useRead } from "~/api/queries";
import { Checkbox, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Select } from "../choices";
import { TextField } from "../TextField";
import { tabPath } from "../tabs";

const KINDS = { cron: "Regularly", time: "Once, at a time", delay: "Once, after a delay" };
const TIMING_FIELDS = {
  cron: { label: "Cron expression", placeholder: "0 9 * * mon-fri", maxLength: 256 },
  time: { label: "Time", type: "datetime-local" },
  delay: { label: "Delay", placeholder: "45m, 1h30m or 2d", maxLength: 64 },
};
const TARGETS = { new: "A new session each time", existing: "An existing session" };

export function NewSchedule({ onClose }: { onClose: () => void }) {
  const { can } = useAccount();
  const [, navigate] = useLocation();
  const agents = useRead(
    ["schedules", "agents"],
    async (client) => (await client.agents.listAgents({ withSummaries: true })).definitions,
  );
  const [form, setForm] = useState({
    text: "",
    kind: "cron",
    cron: "",
    time: "",
    delay: "",
    timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    target: "new",
    agent: "assistant",
    session: "",
    user: "",
  });
  const [preApproved, setPreApproved] = useState(false);
  const bound = (name: keyof typeof form) => ({
    value: form[name],
    onChange: (value: string) => setForm({ ...form, [name]: value }),
  });
  const kind = form.kind as keyof typeof KINDS;
  const timeZone = form.timeZone.trim();
  const create = useAction(
    (client) =>
      client.schedules.createSchedule({
        text: form.text,
        timing: { [kind]: form[kind].trim(), timeZone },
        user: form.user.trim(),
        preApproved,
        ...(form.target === "new"
          ? { newSession: { agent: form.agent, timeZone } }
          : { session: form.session.trim() }),
      }),
    ({ schedule }) => navigate(tabPath("schedules", schedule?.id)),
  );
  const names = [form.agent, ...(agents.data ?? []).map((each) => each.name)].sort();
  return (
    <Dialog
      title="New schedule"
      description="Each firing sends the message, and starts one turn."
      confirm="Create"
      action={create}
      isDisabled={form.target === "existing" && !form.session.trim()}
      onClose={onClose}
    >
      <Field label="Message">
        <textarea
          required
          rows={3}
          value={form.text}
          onChange={(event) => setForm({ ...form, text: event.target.value })}
        />
      </Field>
      <div className="operating-pair">
        <Field label="When">
          <Select options={KINDS} {...bound("kind")} />
        </Field>
        <TextField key={kind} required {...TIMING_FIELDS[kind]} {...bound(kind)} />
        <Field label="Goes to">
          <Select options={TARGETS} {...bound("target")} />
        </Field>
        {form.target === "new" ? (
          <Field label="Agent">
            <Select options={Object.fromEntries(names.map((name) => [name, name]))} {...bound("agent")} />
          </Field>
        ) : (
          <TextField label="Session" placeholder="Its name or id" maxLength={200} {...bound("session")} />
        )}
        <TextField label="Time zone" list="time-zones" maxLength={64} {...bound("timeZone")} />
        <TextField label="User" placeholder="Optional" maxLength={255} {...bound("user")} />
      </div>
      <datalist id="time-zones">
        {Intl.supportedValuesOf("timeZone").map((zone) => (
          <option key={zone} value={zone} />
        ))}
      </datalist>
      {can("approvals") && (
        <Checkbox checked={preApproved} onChange={(event) => setPreApproved(event.target.checked)}>
          Approve its tool calls in advance. Otherwise, those that would ask you are refused.
        </Checkbox>
      )}
    </Dialog>
  );
}
