/** Running Retinue from day to day: what it uses, what is held up, what is planned, and who may write. */

import { Lock } from "lucide-react";
import type { ComponentType } from "react";
import { Redirect, useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { decoded } from "~/ui/address";
import { NoSuchPage } from "~/ui/Page";
import { Empty } from "~/ui/states";
import { UnknownOutcomes } from "./calls/UnknownOutcomes";
import { AccessRequests } from "./contacts/AccessRequests";
import { Contacts } from "./contacts/Contacts";
import { Schedules } from "./schedules/Schedules";
import { isTab, TABS, type Tab, TabPage, tabPath, useAllowedTabs } from "./tabs";
import { StuckTurns } from "./turns/StuckTurns";
import { Usage } from "./usage/Usage";
import "./operating.css";

/** `id` is the rest of the address, which names one entry of the tab's list. */
const VIEWS: Record<Tab, ComponentType<{ id: string }>> = {
  usage: Usage,
  turns: StuckTurns,
  unknown: UnknownOutcomes,
  schedules: Schedules,
  contacts: Contacts,
  requests: AccessRequests,
};

export default function Operating() {
  const { can } = useAccount();
  const [first] = useAllowedTabs();
  const [, , tab = "", ...rest] = useLocation()[0].split("/");
  const id = decoded(rest.join("/"));
  if (!tab && first) return <Redirect to={tabPath(first)} replace />;
  if (!isTab(tab) || (id && !TABS[tab].hasEntries)) return <NoSuchPage />;
  const [View, { scopes }] = [VIEWS[tab], TABS[tab]];
  if (can(...scopes)) return <View id={id} />;
  return (
    <TabPage tab={tab}>
      <Empty Icon={Lock} title="Your token does not allow this">
        It takes the scope {scopes.join(" or ")}.
      </Empty>
    </TabPage>
  );
}
