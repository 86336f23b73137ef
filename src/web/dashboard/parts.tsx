// The small pieces that every page is made of.
import ms from "ms";
import type { ComponentChildren, VNode } from "preact";
import { formatBytes, printable } from "../../cli/text.js";
import type { ProgressJson } from "../contract.js";
import type { Loaded } from "./load.js";

type Tone = "good" | "warn" | "bad" | "busy" | "plain";

interface Parent {
  children?: ComponentChildren;
}

export function localTime(time: string): string {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

export function Badge({ tone, children }: Parent & { tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Age({ time }: { time: string }): VNode {
  const elapsed = Date.now() - Date.parse(time);
  return (
    <time dateTime={time} title={localTime(time)}>
      {elapsed < 60_000 ? "just now" : `${ms(elapsed)} ago`}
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

export function Working({ label, progress }: { label: string; progress?: ProgressJson }): VNode {
  return (
    <div class="working" role="status">
      <span>{label}…</span>
      {progress && <progress aria-label={label} value={progress.done} max={progress.total} />}
      {progress && (
        <span aria-hidden="true">
          {formatBytes(progress.done)} of {formatBytes(progress.total)}
        </span>
      )}
    </div>
  );
}

interface AwaitProps<Data> {
  loaded: Loaded<Data>;
  label?: string;
  children: (data: Data) => ComponentChildren;
}

/** What was loaded, or how that is going. When a reload fails, the old data stays under the error. */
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

export function SizeBar({ bytes, largest }: { bytes: number | null; largest: number }): VNode {
  return (
    <span class="size">
      <span class="bar" aria-hidden="true">
        <span style={{ width: `${(100 * (bytes ?? 0)) / (largest || 1)}%` }} />
      </span>
      <span class="amount">{formatBytes(bytes)}</span>
    </span>
  );
}
