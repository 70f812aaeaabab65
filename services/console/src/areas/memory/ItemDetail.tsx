import type { GetItemResponse } from "@retinue/client/api/memory/v1/memory_pb.js";
import { type Item, ItemStatus } from "@retinue/client/api/memory/v1/values_pb.js";
import { Pencil, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link, Redirect } from "wouter";
import { useAccount } from "~/api/account";
import { useRead } from "~/api/queries";
import { Facts, Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { plural, visible } from "~/ui/format";
import { Scroller, Section } from "~/ui/Page";
import { Loaded, Notice } from "~/ui/states";
import { BASES, ItemBadges, keyOf, Said } from "./common";
import { CorrectDialog, ForgetDialog } from "./dialogs";
import { itemPath, memoryPath } from "./paths";

export function ItemDetail({ user, id }: { user: string; id: string }) {
  const query = useRead(["memory", "item", user, id], (client) => client.memory.getItem({ user, id }));
  return (
    <Scroller label="The item">
      <Loaded query={query}>
        {(found) =>
          // A call with no user finds any user's item, which must not appear under the tenant's heading.
          found.user !== user ? (
            <Redirect to={itemPath(found.user, id)} replace />
          ) : (
            found.item && <Detail found={found} item={found.item} />
          )
        }
      </Loaded>
    </Scroller>
  );
}

function Detail({ found: { user, replaced, segments }, item }: { found: GetItemResponse; item: Item }) {
  return (
    <div className="padded stack loose">
      <div className="stack tight">
        <h2 className="prose statement">{item.statement}</h2>
        <div className="row wrap">
          <ItemBadges item={item} />
        </div>
      </div>
      {item.supersededBy && (
        <Notice tone="warning">
          It no longer holds. <Link href={itemPath(user, item.supersededBy)}>See what took its place</Link>
        </Notice>
      )}
      {item.status === ItemStatus.PENDING_CLARIFICATION && (
        <Notice tone="warning">
          It disagrees with another item, and is not recalled until that is settled.{" "}
          <Link href={memoryPath(user, "conflicts")}>See the conflicts</Link>
        </Notice>
      )}
      {useAccount().can("memory.write") && <Actions user={user} item={item} />}
      <Facts
        of={{
          Scope: <code>{visible(item.scope)}</code>,
          Subject: item.subject,
          Basis: BASES[item.basis],
          Confidence: item.confidence.toFixed(2),
          Importance: item.importance.toFixed(2),
          Said: item.mentions > 1 && plural(item.mentions, "time"),
          Since: <Time at={item.validFrom} />,
          Until: item.invalidAt && <Time at={item.invalidAt} />,
          Id: <code>{item.id}</code>,
        }}
      />
      {replaced.length > 0 && (
        <Section title="History" aside="what it replaced or was chosen over, newest first">
          <ol className="card hits">
            {replaced.map((each) => (
              <li key={each.id}>
                <Link href={itemPath(user, each.id)} className="prose">
                  {each.statement}
                </Link>
                <small>
                  {BASES[each.basis]} · <Time at={each.validFrom} />
                </small>
              </li>
            ))}
          </ol>
        </Section>
      )}
      {segments.length > 0 && (
        <Section
          title="Where it came from"
          aside={
            item.sources.length > segments.length && `${segments.length} of ${item.sources.length} messages`
          }
        >
          <ol className="card hits">
            {segments.map((each) => (
              <li key={keyOf(each)}>
                <Said segment={each} />
              </li>
            ))}
          </ol>
        </Section>
      )}
    </div>
  );
}

function Actions({ user, item }: { user: string; item: Item }) {
  const [dialog, setDialog] = useState<"correct" | "forget">();
  const close = () => setDialog(undefined);
  const sources = item.sources.length
    ? `It also forgets the ${plural(item.sources.length, "message")} that the item came from. `
    : "";
  return (
    <div className="row">
      {item.status === ItemStatus.ACTIVE && (
        <Button Icon={Pencil} onClick={() => setDialog("correct")}>
          Correct
        </Button>
      )}
      <Button look="danger" Icon={Trash2} onClick={() => setDialog("forget")}>
        Forget
      </Button>
      {dialog === "correct" && <CorrectDialog user={user} item={item} onClose={close} />}
      {dialog === "forget" && (
        <ForgetDialog
          user={user}
          title="Forget this item"
          consequence={`${sources}If the item had replaced another, that one holds again.`}
          what={{ case: "item", value: item.id }}
          quote={item.statement}
          onClose={close}
        />
      )}
    </div>
  );
}
