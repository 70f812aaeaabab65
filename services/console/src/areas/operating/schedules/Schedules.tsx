/** The messages that are to be sent later. */

import { type Schedule, ScheduleState } from "@retinue/client/api/sessions/v1/schedules_pb.js";
import { CalendarClock, Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { usePages } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Button, Filter } from "~/ui/controls";
import { count, visible, words } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { useChoice } from "../choices";
import { TabPage, tabPath } from "../tabs";
import { NewSchedule } from "./NewSchedule";
import { SchedulePage } from "./SchedulePage";
import { StateBadge, timingOf } from "./state";

const SHOWN = { pending: "Not finished", all: "All schedules" };

export function Schedules({ id }: { id: string }) {
  return id ? <SchedulePage key={id} id={id} /> : <ScheduleList />;
}

function ScheduleList() {
  const { can } = useAccount();
  const [isCreating, setCreating] = useState(false);
  const user = useParameters()("user");
  const [shown, select] = useChoice("show", "Schedules to show", SHOWN, "pending");
  const request = { user: user.trim(), includeFinished: shown === "all" };
  const query = usePages(
    ["schedules", request],
    (client, pageToken) => client.schedules.listSchedules({ ...request, pageToken, pageSize: 50 }),
    10,
  );
  const schedules = query.data?.pages.flatMap((page) => page.schedules) ?? [];
  const create = can("sessions.write") && (
    <Button look="primary" Icon={Plus} onClick={() => setCreating(true)}>
      New schedule
    </Button>
  );
  return (
    <TabPage tab="schedules" actions={create}>
      <div className="toolbar operating-filters">
        {select}
        <Filter label="Only this user" value={user} onChange={(value) => setParameters({ user: value })} />
      </div>
      <Scroller label="List of schedules">
        <Loaded query={query}>
          {() =>
            schedules.length ? (
              <table className="table schedules-table">
                <thead>
                  <tr>
                    <th>Message</th>
                    <th className="wide-only">User</th>
                    <th>State</th>
                    <th className="number">Next</th>
                    <th className="number wide-only">Last</th>
                    <th className="number wide-only">Firings</th>
                  </tr>
                </thead>
                <tbody>
                  {schedules.map((each) => (
                    <Row key={each.id} schedule={each} />
                  ))}
                </tbody>
              </table>
            ) : (
              <Empty
                Icon={CalendarClock}
                title={user ? "This user has no schedules" : "Nothing is scheduled"}
              >
                A schedule sends an agent a message later, once or regularly.
              </Empty>
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
      {isCreating && <NewSchedule onClose={() => setCreating(false)} />}
    </TabPage>
  );
}

function Row({ schedule }: { schedule: Schedule }) {
  const { id, text, user, state, reason, nextTime, lastTime, firings, followUp } = schedule;
  return (
    <tr>
      <td>
        <Link href={tabPath("schedules", id)} className="row-link truncate">
          {visible(text.slice(0, 200)) || id}
        </Link>
        <small className="truncate">{followUp ? "An agent's follow-up" : timingOf(schedule)}</small>
      </td>
      <td className="wide-only truncate muted">{user}</td>
      <td>
        <StateBadge schedule={schedule} />
        <small className="truncate">{words(reason)}</small>
      </td>
      <td className="number">{state === ScheduleState.ACTIVE ? <Time at={nextTime} /> : "–"}</td>
      <td className="number wide-only muted">{lastTime ? <Time at={lastTime} /> : "Never"}</td>
      <td className="number wide-only muted">{count(firings)}</td>
    </tr>
  );
}
