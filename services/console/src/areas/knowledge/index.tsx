/** Collections of documents: filling them, watching them being indexed, and trying a search. */

import { Route, Switch } from "wouter";
import { useParameters } from "~/ui/address";
import { NoSuchPage } from "~/ui/Page";
import { CollectionList } from "./CollectionList";
import { CollectionPage } from "./CollectionPage";
import "./knowledge.css";

export default function Knowledge() {
  const isWide = useParameters()("of") === "installation";
  return (
    <Switch>
      <Route path="/knowledge" component={CollectionList} />
      <Route path="/knowledge/:name">
        {({ name }) => <CollectionPage key={`${name} ${isWide}`} name={name} onlyInstallations={isWide} />}
      </Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
