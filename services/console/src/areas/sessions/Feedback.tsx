/** Rating a turn. Each person has one entry for it, which no model sees. */

import { MessageSquareText, ThumbsDown, ThumbsUp } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction } from "~/api/queries";
import { useFeedback } from "~/conversation/sessions";
import { Button, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Problem } from "~/ui/states";

export function Feedback({ session, turn }: { session: string; turn: number }) {
  const { user, subject } = useAccount();
  const { data } = useFeedback(session);
  const own = data?.find((each) => each.turn === turn && each.author === (user ? "" : subject));
  const [comment, setComment] = useState<string>();
  const close = () => setComment(undefined);
  const give = useAction(
    (client, change: { score?: number; comment?: string }) =>
      client.sessions.setFeedback({ session, turn, score: own?.score, comment: own?.comment, ...change }),
    close,
  );
  // A new entry replaces the old, so the old must be known first.
  const button = (label: string, isOn: boolean) =>
    ({ look: "quiet", small: true, disabled: !data, "aria-label": label, "aria-pressed": isOn }) as const;
  const rate = (score: number) => () => give.mutate({ score: own?.score === score ? undefined : score });
  return (
    <div className="feedback">
      <Button {...button(`Turn ${turn} was good`, own?.score === 1)} Icon={ThumbsUp} onClick={rate(1)} />
      <Button {...button(`Turn ${turn} was bad`, own?.score === 0)} Icon={ThumbsDown} onClick={rate(0)} />
      <Button
        {...button(`Comment on turn ${turn}`, Boolean(own?.comment))}
        Icon={MessageSquareText}
        onClick={() => setComment(own?.comment ?? "")}
      />
      {comment === undefined ? (
        <Problem error={give.error} />
      ) : (
        <Dialog
          title={`Comment on turn ${turn}`}
          description="People who compare the agent's revisions see it. No model does."
          confirm="Save"
          action={{ ...give, mutate: () => give.mutate({ comment: comment.trim() }) }}
          onClose={close}
        >
          <Field label="Comment">
            <textarea
              rows={4}
              maxLength={10_000}
              value={comment}
              onChange={(event) => setComment(event.target.value)}
            />
          </Field>
        </Dialog>
      )}
    </div>
  );
}
