/** Defining agents, judging their revisions, and rolling those out. */

import { Route, Switch } from "wouter";
import { decoded } from "~/ui/address";
import { NoSuchPage } from "~/ui/Page";
import { AgentList } from "./AgentList";
import { AgentPage, TABS } from "./AgentPage";
import { NEW_AGENT } from "./addresses";
import { EditAgent, NewAgent } from "./editing/EditPage";
import { RunPage } from "./evaluations/RunPage";
import "./agents.css";

export default function Agents() {
  return (
    <Switch>
      <Route path="/agents" component={AgentList} />
      <Route path={NEW_AGENT} component={NewAgent} />
      <Route path="/agents/:name/edit">{({ name }) => <EditAgent key={name} name={decoded(name)} />}</Route>
      <Route path="/agents/:name/runs/:id">
        {({ name, id }) => <RunPage key={id} name={decoded(name)} id={decoded(id)} />}
      </Route>
      <Route path="/agents/:name/:tab?">
        {({ name, tab = "" }) =>
          Object.hasOwn(TABS, tab) ? <AgentPage key={name} name={decoded(name)} tab={tab} /> : <NoSuchPage />
        }
      </Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
