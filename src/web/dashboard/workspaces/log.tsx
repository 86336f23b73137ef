import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { plainText } from "../terminal-text.js";

const SHOWN_CHARACTERS = 200_000;

/** Follows the end of a growing log, unless the reader has scrolled up. */
export function Log({ text }: { text: string }): VNode {
  const shown = useMemo(
    () => plainText(text.length > SHOWN_CHARACTERS ? text.slice(-SHOWN_CHARACTERS).replace(/^.*/, "[…]") : text),
    [text],
  );
  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => void (atEnd.current && box.current?.scrollTo(0, box.current.scrollHeight)), [shown]);
  return (
    <pre
      ref={box}
      class="log"
      role="log"
      aria-label="Build log"
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        atEnd.current = scrollHeight - scrollTop - clientHeight < 24;
      }}
    >
      {shown}
    </pre>
  );
}
