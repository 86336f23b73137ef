// The small pieces that every page is made of.
import type { ComponentChildren, VNode } from "preact";
import { formatBytes, printable } from "../../text.js";
import type { ProgressJson } from "../contract.js";
import { ageText } from "./age.js";
import type { Loaded } from "./load.js";
import { Observable } from "./observable.js";

const NAME_END_CHARACTERS = 10;

export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

interface Parent {
  children?: ComponentChildren;
}

export function localTime(time: string): string {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A name that is too long loses its middle, since names in a series differ at the end. */
export function Name({ text }: { text: string }): VNode {
  const characters = [...text];
  return (
    <span class="name" title={text}>
      <span>{characters.slice(0, -NAME_END_CHARACTERS).join("")}</span>
      <span>{characters.slice(-NAME_END_CHARACTERS).join("")}</span>
    </span>
  );
}

/** A path that is too long loses its start. */
export function Path({ path, type }: { path: string; type: string | null }): VNode {
  return (
    <span class="name path" title={printable(path)}>
      <bdi>{printable(type === "directory" ? path.replace(/\/?$/, "/") : path)}</bdi>
    </span>
  );
}

export function Badge({ tone, children }: Parent & { tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** So that "just now" does not stay on a page that is left open. */
const minutes = new Observable(0);
setInterval(() => minutes.set(minutes.value + 1), 60_000);

export function Age({ time }: { time: string }): VNode {
  minutes.use();
  return (
    <time dateTime={time} title={localTime(time)}>
      {ageText(Date.now() - Date.parse(time))}
    </time>
  );
}

export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Problem({ error, children }: Parent & { error: { message: string } | null | undefined }): VNode | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <p>{printable(error.message)}</p>
      {children}
    </div>
  );
}

export function Working({ label, progress, children }: Parent & { label: string; progress?: ProgressJson }): VNode {
  return (
    <div class="working" role="status">
      <span>{label}…</span>
      {progress && <progress aria-label={label} value={progress.done} max={progress.total} />}
      {progress && (
        <span aria-hidden="true">
          {formatBytes(progress.done)} of {formatBytes(progress.total)}
        </span>
      )}
      {children}
    </div>
  );
}

interface AwaitProps<Data> {
  loaded: Loaded<Data>;
  label?: string;
  children: (data: Data) => ComponentChildren;
}

/** What was loaded, or how that is going. */
export function Await<Data>({ loaded, label = "Loading", children }: AwaitProps<Data>): VNode {
  const { data, error, progress, reload } = loaded;
  return (
    <>
      <Problem error={error}>
        <button onClick={reload}>Try again</button>
      </Problem>
      {data === undefined ? !error && <Working label={label} progress={progress} /> : children(data)}
    </>
  );
}

/** Rows with no value are left out. */
export function Facts({ rows }: { rows: ReadonlyArray<readonly [string, ComponentChildren]> }): VNode {
  return (
    <dl class="facts">
      {rows.map(([term, value]) =>
        value ? (
          <div key={term}>
            <dt>{printable(term)}</dt>
            <dd>{typeof value === "string" ? printable(value) : value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}

export function Code({ text }: { text: string }): VNode {
  return <code>{printable(text)}</code>;
}

/** Focusable, so that the keyboard can scroll it. */
export function TextBlock({ label, text }: { label: string; text: string }): VNode {
  return (
    <pre tabIndex={0} role="region" aria-label={label}>
      {text}
    </pre>
  );
}

interface SizeProps {
  bytes: number | null;
  /** The part of `bytes` that others hold too. It is drawn paler. */
  shared?: number | null;
  largest: number;
}

export function SizeBar({ bytes, shared, largest }: SizeProps): VNode {
  const widthOf = (part: number): { width: string } => ({ width: `${(100 * part) / (largest || 1)}%` });
  return (
    <span class="size" title={shared ? `${formatBytes(shared)} of it is shared` : undefined}>
      <span class="bar" aria-hidden="true">
        <span style={widthOf((bytes ?? 0) - (shared ?? 0))} />
        <span class="shared" style={widthOf(shared ?? 0)} />
      </span>
      <span class="amount">{formatBytes(bytes)}</span>
    </span>
  );
}
