/** Starting a backtest. */

import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { History } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { useAction } from "~/api/queries";
import { Button, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { reference } from "../addresses";
import { RevisionSelect, type Standing } from "../common";
import { runPath } from "./runs";

const DEFAULTS = {
  last: "100",
  since: "",
  user: "",
  label: "",
  feedback: "",
  model: "",
  judge: "",
  maxCost: "",
};
const SCORES: Record<string, { minScore?: number; maxScore?: number }> = {
  disliked: { maxScore: 0.4 },
  liked: { minScore: 0.6 },
};

interface Props {
  agent: Standing;
  revision: number;
}

export function BacktestButton({ label, ...props }: Props & { label: string }) {
  const { can } = useAccount();
  const [isOpen, setOpen] = useState(false);
  if (!can("agents.write") || !can("workspaces")) return null;
  return (
    <>
      <Button Icon={History} onClick={() => setOpen(true)}>
        {label}
      </Button>
      {isOpen && <Choices {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Choices({ agent, revision: offered, onClose }: Props & { onClose: () => void }) {
  const [, navigate] = useLocation();
  const [revision, setRevision] = useState(offered);
  const [choices, setChoices] = useState(DEFAULTS);
  const start = useAction(
    (client) => client.evaluations.startEvaluation(requestFor(reference(agent.name, revision), choices)),
    ({ evaluation }) => evaluation && navigate(runPath(evaluation)),
  );
  const bound = (name: keyof typeof DEFAULTS) => ({
    value: choices[name],
    onChange: (event: { target: { value: string } }) =>
      setChoices({ ...choices, [name]: event.target.value }),
  });
  const input = (name: keyof typeof DEFAULTS, label: string, rest: ComponentProps<"input">) => (
    <Field label={label}>
      <input {...bound(name)} {...rest} />
    </Field>
  );
  return (
    <Dialog
      title="New backtest"
      description="It reruns the latest recorded turns that match. Nothing real is touched, but the model calls are real and count in your usage."
      confirm="Start"
      action={start}
      onClose={onClose}
    >
      <div className="backtest-choices">
        <Field label="Revision">
          <RevisionSelect agent={agent} value={revision} onChange={setRevision} />
        </Field>
        {input("last", "Turns", { type: "number", required: true, min: 1, max: 2000 })}
        {input("since", "Since", { type: "date" })}
        <Field label="Feedback">
          <select {...bound("feedback")}>
            <option value="">Any, or none</option>
            <option value="disliked">0.4 or less</option>
            <option value="liked">0.6 or more</option>
          </select>
        </Field>
        {input("user", "User", { placeholder: "Anyone" })}
        {input("label", "Label", { placeholder: "label=value", pattern: "[^=]+=.*", title: "label=value" })}
        {input("model", "Another model", { placeholder: "provider:name" })}
        {input("judge", "Judge of answers", { placeholder: "provider:name" })}
        {input("maxCost", "Cost limit", { type: "number", min: 0.000001, step: "any", placeholder: "None" })}
      </div>
    </Dialog>
  );
}

function requestFor(agent: string, choices: typeof DEFAULTS) {
  const [, key, value = ""] = /^([^=]+)=(.*)$/.exec(choices.label.trim()) ?? [];
  return {
    agent,
    model: choices.model.trim(),
    judge: choices.judge.trim(),
    maxCost: Number(choices.maxCost),
    turns: {
      last: Number(choices.last),
      since: choices.since ? timestampFromDate(new Date(`${choices.since}T00:00`)) : undefined,
      user: choices.user.trim(),
      labels: key ? { [key]: value } : {},
      ...SCORES[choices.feedback],
    },
  };
}
