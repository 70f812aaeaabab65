/** The approvals and questions that a session waits for. */

import type { QuestionAsked, Session } from "@retinue/client";
import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { MessageCircleQuestionMark, ShieldAlert } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useAccount } from "~/api/account";
import { useAction, useRead } from "~/api/queries";
import { Button, Form } from "~/ui/controls";
import { Problem } from "~/ui/states";
import { causeOf, Proposal, Verdict } from "./Approval";
import { openQuestions } from "./calls";
import { contentOf, toolOf } from "./records";
import "./conversation.css";

interface Props {
  session: Session;
  records: Record[];
  /** Shown unless the turn waits for a person. */
  children?: ReactNode;
}

export function Waits({ session, records, children }: Props) {
  const { can } = useAccount();
  // The journal is not enough: a deferred call may be far back in it, and a fork copies it without its approvals.
  const { data: approvals = [] } = useRead(
    ["approvals", "of", session.id],
    async (client) => (await client.approvals.listApprovals({ session: session.id })).approvals,
    { enabled: can("approvals", "approve:*") },
  );
  const questions = openQuestions(records).flatMap((record) => {
    const asked = contentOf(record, "questionAsked");
    return asked ? { asked, node: record.child?.node } : [];
  });
  return (
    <>
      {approvals.map((approval) => (
        <section
          key={approval.asked?.id}
          className="card wait stack"
          aria-label={`Approval of ${toolOf(approval.asked?.call)}`}
        >
          <div>
            <h2 className="row">
              <ShieldAlert /> Allow {toolOf(approval.asked?.call)}?
            </h2>
            <small>{causeOf(approval)}</small>
          </div>
          <Proposal approval={approval} />
          <Verdict approval={approval} />
        </section>
      ))}
      {questions.map((each) => (
        <Question key={each.asked.id} {...each} />
      ))}
      {!questions.length && approvals.every((each) => each.asked?.deferred) && children}
    </>
  );
}

function Question({ asked, node }: { asked: QuestionAsked; node?: string }) {
  const { id, question, choices, onlyChoices } = asked;
  const { can } = useAccount();
  const [typed, setTyped] = useState("");
  const send = useAction((client, answer: string) => client.sessions.answerQuestion({ id, answer }));
  return (
    <section className="card wait stack" aria-label="Question">
      <h2 className="row">
        <MessageCircleQuestionMark /> {node ? `The node ${node} asks` : "The agent asks"}
      </h2>
      <p className="prose">{question}</p>
      {can("sessions.write") && (
        <Form className="row wrap" onSubmit={() => send.mutate(typed)}>
          {[...new Set(choices)].map((choice) => (
            <Button key={choice} disabled={send.isPending} onClick={() => send.mutate(choice)}>
              {choice}
            </Button>
          ))}
          <input
            aria-label="Your answer"
            placeholder={choices.length && !onlyChoices ? "Another answer" : "Your answer"}
            value={typed}
            onChange={(event) => {
              setTyped(event.target.value);
              if (send.isError) send.reset();
            }}
          />
          <Button type="submit" look="primary" busy={send.isPending} disabled={!typed.trim()}>
            Answer
          </Button>
        </Form>
      )}
      <Problem error={send.error} />
    </section>
  );
}
