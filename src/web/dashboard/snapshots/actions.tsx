import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { formatBytes } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { dependentsOf } from "../../references.js";
import { request } from "../api.js";
import { Confirm } from "../controls.js";
import { useAction } from "../load.js";
import { counted, Name, Problem } from "../parts.js";
import { address, navigate } from "../router.js";
import { Marks } from "./marks.js";
import { pageOf, routeOf, titleOf } from "./names.js";
import { isVerifying, verify } from "./verdicts.js";

interface Props {
  snapshot: SnapshotJson;
  all: SnapshotJson[];
  reload: () => Promise<void>;
}

type DialogProps = Props & { onClose: () => void };

/** Each button keeps its place, whatever the state. */
export function Actions(props: Props): VNode {
  const { snapshot, reload } = props;
  const [dialog, setDialog] = useState<"rename" | "remove">();
  const onClose = (): void => setDialog(undefined);
  const pinning = useAction();
  const togglePin = (): Promise<unknown> =>
    request(routeOf(snapshot, "pin"), { method: snapshot.pinned ? "DELETE" : "PUT" }).finally(reload);
  return (
    <>
      <div class="actions">
        <button
          disabled={!!snapshot.damage}
          aria-disabled={isVerifying(snapshot)}
          onClick={() => verify(snapshot).then(reload)}
        >
          Verify
        </button>
        <button class="pin" aria-disabled={pinning.busy} onClick={() => pinning.run(togglePin)}>
          {snapshot.pinned ? "Unpin" : "Pin"}
        </button>
        <button onClick={() => setDialog("rename")}>Rename</button>
        <button onClick={() => setDialog("remove")}>Remove</button>
      </div>
      <Problem error={pinning.error} />
      {dialog === "rename" && <Rename {...props} onClose={onClose} />}
      {dialog === "remove" && <Remove {...props} onClose={onClose} />}
    </>
  );
}

function Rename({ snapshot, reload, onClose }: DialogProps): VNode {
  const member = snapshot.group === null ? snapshot.name : snapshot.name?.replace(`${snapshot.group}:`, "");
  const [name, setName] = useState(member ?? "");
  const rename = async (): Promise<void> => {
    const { id } = await request<SnapshotJson>(routeOf(snapshot, "name"), { method: "PUT", body: { name } });
    await reload();
    const { pathname, search } = address.value;
    navigate(pathname.replace(/^\/snapshots\/[^/]*/, `/snapshots/${id}`) + search, "replaceState");
  };
  return (
    <Confirm title={`Rename ${titleOf(snapshot)}`} verb="Rename" onConfirm={rename} onClose={onClose}>
      <label>
        New name
        <input
          required
          spellcheck={false}
          autocapitalize="off"
          value={name}
          onFocus={(event) => event.currentTarget.select()}
          onInput={(event) => setName(event.currentTarget.value)}
        />
      </label>
      <p class="muted">Its digest, its children and its pin stay. Scripts that use the old name will not find it.</p>
    </Confirm>
  );
}

function Remove({ snapshot, all, reload, onClose }: DialogProps): VNode {
  // Fixed when the dialog opens, so that what goes is what the user has read.
  const [dependents] = useState(() => dependentsOf(all, snapshot));
  const [agreed, setAgreed] = useState(dependents.length === 0);
  const going = [snapshot, ...dependents];
  const pinned = going.filter((each) => each.pinned);

  const remove = async (): Promise<void> => {
    const body = { descendants: dependents.map(({ id }) => id) };
    try {
      await request(routeOf(snapshot), { method: "DELETE", body });
      navigate(pageOf(all.find(({ id }) => id === snapshot.parentId) ?? null), "replaceState");
    } finally {
      await reload();
    }
  };
  return (
    <Confirm
      title={`Remove ${titleOf(snapshot)}?`}
      verb={`Remove ${counted(going.length, "snapshot")}`}
      danger
      disabled={!agreed || pinned.length > 0}
      onConfirm={remove}
      onClose={onClose}
    >
      <p>
        {dependents.length > 0 ? "Other snapshots descend from it, so all of these go" : "This goes"} for good. There is
        no undo.
      </p>
      <ul class="going" aria-label="What goes" tabIndex={0}>
        {going.map((each) => (
          <li key={each.id} class="row">
            <Name text={titleOf(each)} />
            <Marks snapshot={each} />
            <span class="amount">{formatBytes(each.allocatedBytes)}</span>
          </li>
        ))}
      </ul>
      {pinned.length > 0 ? (
        <p class="notice warn">A pinned snapshot is never removed. Unpin {pinned.map(titleOf).join(", ")} first.</p>
      ) : (
        dependents.length > 0 && (
          <label class="check">
            <input type="checkbox" checked={agreed} onChange={() => setAgreed(!agreed)} />
            Remove its {counted(dependents.length, "descendant")} too
          </label>
        )
      )}
    </Confirm>
  );
}
