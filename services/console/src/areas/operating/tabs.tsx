/** The area's tabs, and the page that each is shown in. */

import type { ReactNode } from "react";
import { useAccount } from "~/api/account";
import { Page, Tabs } from "~/ui/Page";

export type Tab = "usage" | "turns" | "unknown" | "schedules" | "contacts" | "requests";

export const TABS: Record<Tab, { title: string; scopes: string[]; hasEntries?: boolean }> = {
  usage: { title: "Usage", scopes: ["sessions.read", "operator"] },
  turns: { title: "Stuck turns", scopes: ["sessions.read", "operator"] },
  unknown: { title: "Unknown outcomes", scopes: ["sessions.read", "operator"], hasEntries: true },
  schedules: { title: "Schedules", scopes: ["sessions.read"], hasEntries: true },
  contacts: { title: "Contacts", scopes: ["contacts.read"], hasEntries: true },
  requests: { title: "Access requests", scopes: ["contacts.read"] },
};

export const isTab = (name: string): name is Tab => Object.hasOwn(TABS, name);

export const tabPath = (tab: Tab, id = "") => `/operating/${tab}${id && `/${id}`}`;

export function useAllowedTabs(): Tab[] {
  const { can } = useAccount();
  return Object.keys(TABS)
    .filter(isTab)
    .filter((tab) => can(...TABS[tab].scopes));
}

export function TabPage({ tab, actions, children }: { tab: Tab; actions?: ReactNode; children: ReactNode }) {
  const tabs = useAllowedTabs().map((each) => ({ title: TABS[each].title, href: tabPath(each) }));
  return (
    <Page title={TABS[tab].title} actions={actions}>
      <div className="operating-tabs">
        <Tabs label="Operating" tabs={tabs} current={tabPath(tab)} />
      </div>
      {children}
    </Page>
  );
}
