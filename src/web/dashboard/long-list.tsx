import type { ComponentChildren, RefObject, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { navigate } from "./router.js";
import { TabMemory } from "./tab-memory.js";

export const ROW_HEIGHT = 36;
const SPARE_ROWS = 8;

const positions = new TabMemory<{ scrollTop: number; cursor: number }>("position");

interface Props<Item> {
  label: string;
  /** Names these very items in this order. A list opens where the last one of its `view` was left. */
  view: string;
  /** A text field from which the arrows and Enter work too. */
  field?: RefObject<HTMLInputElement | null>;
  items: readonly Item[];
  /** The index of the item that is open, or -1. */
  selected?: number;
  /** Takes the focus, if nothing else has it. */
  inheritsFocus?: boolean;
  hrefOf: (item: Item) => string | undefined;
  children: (item: Item) => ComponentChildren;
}

/** A list of links that draws only the rows in view. It is one stop for Tab; arrows move in it and Enter opens. */
export function LongList<Item>(props: Props<Item>): VNode {
  return <Rows key={props.view} {...props} />;
}

function Rows<Item>(props: Props<Item>): VNode {
  const { label, field, items, selected = -1, inheritsFocus, hrefOf, children } = props;
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const [left] = useState(() => positions.get(props.view) ?? { scrollTop: 0, cursor: 0 });
  const [{ scrollTop, rows }, setVisible] = useState({ scrollTop: left.scrollTop, rows: 0 });
  const [wanted, setCursor] = useState(left.cursor);
  const cursor = Math.min(wanted, items.length - 1);

  const measure = (): void => {
    // A list that is hidden, as on a phone, has no position.
    if (!box.current?.clientHeight) return;
    setVisible({ scrollTop: box.current.scrollTop, rows: Math.ceil(box.current.clientHeight / ROW_HEIGHT) });
  };
  const moveTo = (target: number): void => {
    const index = Math.max(0, Math.min(target, items.length - 1));
    setCursor(index);
    if (!box.current) return;
    const { scrollTop, clientHeight } = box.current;
    box.current.scrollTop = Math.min(index * ROW_HEIGHT, Math.max(scrollTop, (index + 1) * ROW_HEIGHT - clientHeight));
    measure();
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    box.current?.scrollTo(0, left.scrollTop);
    if (box.current) observer.observe(box.current);
    if (inheritsFocus && document.activeElement === document.body) box.current?.focus();
    measure();
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => void (selected >= 0 && moveTo(selected)), [selected]);
  useLayoutEffect(() => {
    if (scrollTop || cursor > 0) positions.set(props.view, { scrollTop, cursor });
    else positions.delete(props.view);
  }, [scrollTop, cursor]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const page = Math.max(1, rows - 1);
    const steps: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      // In a text field these two move the caret.
      ...(event.target === box.current && { End: Infinity, Home: -Infinity }),
    };
    const [step, item] = [steps[event.key], items[cursor]];
    const href = event.key === "Enter" && !event.isComposing && item && hrefOf(item);
    if (step) moveTo(cursor + step);
    else if (href) navigate(href);
    else return;
    event.preventDefault();
  };

  useLayoutEffect(() => {
    const input = field?.current;
    input?.addEventListener("keydown", onKeyDown);
    input?.setAttribute("aria-controls", id);
    input?.setAttribute("aria-activedescendant", `${id}-${cursor}`);
    return () => input?.removeEventListener("keydown", onKeyDown);
  });

  const top = Math.floor(scrollTop / ROW_HEIGHT);
  const first = Math.max(0, top - SPARE_ROWS);
  return (
    <div
      ref={box}
      id={id}
      class="long-list"
      role="listbox"
      tabIndex={0}
      aria-label={label}
      aria-activedescendant={`${id}-${cursor}`}
      onScroll={measure}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: `${items.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {items.slice(first, top + rows + SPARE_ROWS).map((item, offset) => {
          const index = first + offset;
          return (
            <div
              key={index}
              id={`${id}-${index}`}
              role="option"
              aria-selected={index === selected}
              aria-posinset={index + 1}
              aria-setsize={items.length}
              class={index === cursor ? "cursor" : undefined}
              onClick={() => {
                setCursor(index);
                box.current?.focus();
              }}
            >
              <a class="row" href={hrefOf(item)} tabIndex={-1} style={{ height: `${ROW_HEIGHT}px` }}>
                {children(item)}
              </a>
            </div>
          );
        })}
      </div>
    </div>
  );
}
