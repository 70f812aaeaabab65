/** The memory of the tenant, or of one user: browsing, searching and changing it. */

import { Building2, Ellipsis, Plus, Trash2, UserRound } from "lucide-react";
import { useState } from "react";
import { useLocation, useRoute } from "wouter";
import { useAccount } from "~/api/account";
import { queryOf, setParameters, useParameters } from "~/ui/address";
import { Button, Filter, Search } from "~/ui/controls";
import { visible } from "~/ui/format";
import { Menu } from "~/ui/Menu";
import { NoSuchPage, Page, Tabs } from "~/ui/Page";
import { Conflicts, useConflicts } from "./Conflicts";
import { ownerOf } from "./common";
import { AddDialog, ForgetDialog } from "./dialogs";
import { Hits } from "./Hits";
import { Items } from "./Items";
import { Messages } from "./Messages";
import { memoryPath } from "./paths";
import "./memory.css";

export default function Memory() {
  const account = useAccount();
  const parameter = useParameters();
  const [, navigate] = useLocation();
  const id = useRoute("/memory/items/:id")[1]?.id;
  const [isTab, found] = useRoute("/memory/:tab?");
  const tab = found?.tab ?? "";
  if (!id && !(isTab && ["", "messages", "conflicts"].includes(tab))) return <NoSuchPage />;

  const user = account.user || parameter("user");
  // An open item belongs to the memory that is being left.
  const showUser = (other: string) =>
    navigate(memoryPath("", tab) + queryOf({ user: other, q: parameter("q") }), { replace: true });
  return (
    <Page title="Memory" actions={account.can("memory.write") && <Actions key={user} user={user} />}>
      <div className="toolbar owner">
        {user ? <UserRound /> : <Building2 />}
        <div className="grow" role="status">
          <h2>
            {user ? `The memory of ${ownerOf(user)}` : `The memory of the tenant ${visible(account.tenant)}`}
          </h2>
          <small>
            {user ? "Only this user's sessions recall it." : "Sessions that have no user recall it."} Private
            sessions are left out.
          </small>
        </div>
        {!account.user && <Filter label="User" placeholder="A user's id" value={user} onChange={showUser} />}
        <Search label="Search this memory" value={parameter("q")} onChange={(q) => setParameters({ q })} />
      </div>
      {/* With the key, nothing of one person's stays on the screen while another's is loading. */}
      <Views key={user} user={user} tab={tab} id={id} text={parameter("q").trim()} />
    </Page>
  );
}

function Views({ user, tab, id, text }: { user: string; tab: string; id?: string; text: string }) {
  const open = useConflicts(user);
  const total = open.data?.pages.flatMap((page) => page.conflicts).length;
  const tabs = [
    { title: "Items", href: memoryPath(user) },
    { title: "Messages", href: memoryPath(user, "messages") },
    {
      title: total ? `Conflicts (${total}${open.hasNextPage ? "+" : ""})` : "Conflicts",
      href: memoryPath(user, "conflicts"),
    },
  ];
  function view() {
    if (text) return <Hits user={user} text={text} />;
    if (tab === "messages") return <Messages user={user} />;
    return tab === "conflicts" ? <Conflicts user={user} query={open} /> : <Items user={user} id={id} />;
  }
  return (
    <>
      <Tabs label="Parts of the memory" tabs={tabs} current={text ? "" : memoryPath(user, tab)} />
      {view()}
    </>
  );
}

function Actions({ user }: { user: string }) {
  const [dialog, setDialog] = useState<"add" | "forget">();
  const close = () => setDialog(undefined);
  // With no user, forgetting everything would also reach the memory of every user, which this view does not show.
  const items = [
    Boolean(user) && { label: "Forget everything", Icon: Trash2, onSelect: () => setDialog("forget") },
  ];
  return (
    <>
      <Button look="primary" Icon={Plus} onClick={() => setDialog("add")}>
        Add an item
      </Button>
      <Menu items={items}>
        <Button look="quiet" Icon={Ellipsis} aria-label="More actions" />
      </Menu>
      {dialog === "add" && <AddDialog user={user} onClose={close} />}
      {dialog === "forget" && (
        <ForgetDialog
          user={user}
          title="Forget everything"
          consequence="Every item and message goes, including those of private sessions and projects."
          what={{ case: "everything", value: true }}
          onClose={close}
        />
      )}
    </>
  );
}
