import type { Segment } from "@retinue/client/api/memory/v1/values_pb.js";
import { MessageSquareX, MessagesSquare, Trash2 } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { usePages } from "~/api/queries";
import { Button } from "~/ui/controls";
import { visible } from "~/ui/format";
import { Menu } from "~/ui/Menu";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { keyOf, Said } from "./common";
import { ForgetDialog, type Forgettable } from "./dialogs";

const ITEMS_GO_TOO = "The items that have no other source go too.";

export function Messages({ user }: { user: string }) {
  const query = usePages(
    ["memory", "messages", user],
    (client, pageToken) => client.memory.listSegments({ user, newestFirst: true, pageToken, pageSize: 50 }),
    10,
  );
  return (
    <Scroller label="List of messages">
      <Loaded query={query}>
        {({ pages }) =>
          pages[0]?.segments.length ? (
            <div className="reading padded">
              <ol className="card hits">
                {pages
                  .flatMap((page) => page.segments)
                  .map((segment) => (
                    <li key={keyOf(segment)}>
                      <Said segment={segment}>
                        <ForgetMessage user={user} segment={segment} />
                      </Said>
                    </li>
                  ))}
              </ol>
            </div>
          ) : (
            <Empty Icon={MessagesSquare} title="No messages yet">
              Each turn's message and answer are stored here after the turn ends.
            </Empty>
          )
        }
      </Loaded>
      <MorePages query={query} />
    </Scroller>
  );
}

export function ForgetMessage({
  user,
  segment: { conversation, message },
}: {
  user: string;
  segment: Segment;
}) {
  const [chosen, setChosen] = useState<Forgettable>();
  if (!useAccount().can("memory.write")) return null;
  const one: Forgettable = {
    title: "Forget this message",
    consequence: ITEMS_GO_TOO,
    what: { case: "message", value: { conversation, messageId: message?.id } },
    quote: message?.text,
  };
  const all: Forgettable = {
    title: "Forget its whole conversation",
    consequence: `Every message of ${visible(conversation)} is forgotten. ${ITEMS_GO_TOO}`,
    what: { case: "conversation", value: conversation },
  };
  return (
    <>
      <Menu
        items={[
          { label: one.title, Icon: MessageSquareX, onSelect: () => setChosen(one) },
          { label: all.title, Icon: Trash2, onSelect: () => setChosen(all) },
        ]}
      >
        <Button look="quiet" small Icon={Trash2} aria-label="Forget…" />
      </Menu>
      {chosen && <ForgetDialog user={user} {...chosen} onClose={() => setChosen(undefined)} />}
    </>
  );
}
