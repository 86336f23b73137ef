import { Fragment, type VNode } from "preact";
import { printable } from "../../../text.js";
import type { SnapshotJson } from "../../contract.js";
import { pageOf } from "./names.js";

export function Crumbs({ snapshot, tab, path }: { snapshot: SnapshotJson; tab: string; path: string }): VNode {
  const names = path.split("/").filter(Boolean);
  return (
    <nav class="crumbs" aria-label="Path">
      <a href={pageOf(snapshot, tab)}>All files</a>
      {names.map((name, index) => (
        <Fragment key={index}>
          <span aria-hidden="true">/</span>
          <a href={pageOf(snapshot, tab, { path: `/${names.slice(0, index + 1).join("/")}` })}>{printable(name)}</a>
        </Fragment>
      ))}
    </nav>
  );
}
