import { Link } from "wouter";
import { queryOf, setParameters, useParameters } from "~/ui/address";
import { Checkbox } from "~/ui/controls";
import { visible } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Loaded } from "~/ui/states";
import { agentPath } from "./addresses";
import { RevisionSelect, type Standing, useDefinition, useRevisionIn } from "./common";
import { Yaml } from "./editing/Yaml";

export function Definition({ agent }: { agent: Standing }) {
  const revision = useRevisionIn("revision") || (agent.live ?? agent.newest);
  const showsInherited = Boolean(useParameters()("inherited"));
  const query = useDefinition(agent.name, revision);
  const parent = query.data?.agent?.extends;
  return (
    <>
      <div className="toolbar">
        <RevisionSelect
          aria-label="Revision"
          agent={agent}
          value={revision}
          onChange={(chosen) => setParameters({ revision: chosen ? String(chosen) : "" })}
        />
        {parent && (
          <Checkbox
            checked={showsInherited}
            onChange={(event) => setParameters({ inherited: event.target.checked ? "shown" : "" })}
          >
            With what it inherits
          </Checkbox>
        )}
        <span className="grow" />
        {parent && (
          <Link href={agentPath(parent)} className="button quiet">
            Extends {parent}
          </Link>
        )}
        <Link href={`/sessions${queryOf({ agent: agent.name })}`} className="button quiet">
          Its sessions
        </Link>
      </div>
      <Scroller label="Definition">
        <Loaded query={query}>
          {({ yaml, writtenYaml }) => <Yaml text={visible(showsInherited ? yaml : writtenYaml).trimEnd()} />}
        </Loaded>
      </Scroller>
    </>
  );
}
