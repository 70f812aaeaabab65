/** Building graphs, running them, and watching their runs. */

import { Route, Switch } from "wouter";
import { decoded } from "~/ui/address";
import { NoSuchPage } from "~/ui/Page";
import { GraphList } from "./GraphList";
import { GraphPage } from "./GraphPage";
import "@xyflow/react/base.css";
import "./graphs.css";

export default function Graphs() {
  return (
    <Switch>
      <Route path="/graphs" component={GraphList} />
      <Route path="/graphs/:name">{({ name }) => <GraphPage reference={decoded(name)} />}</Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
