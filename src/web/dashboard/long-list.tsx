import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { navigate } from "./router.js";

export const ROW_HEIGHT = 36;
const SPARE_ROWS = 8;

interface Props<Item> {
  label: string;
  items: readonly Item[];
  /** The index of the item that is open, or -1. */
  selected?: number;
  /** Takes the focus, if nothing else has it. */
  inheritsFocus?: boolean;
  hrefOf: (item: Item) => string | undefined;
  children: (item: Item) => ComponentChildren;
}

/** A list of links that draws only the rows in view. It is one stop for Tab; arrows move in it and Enter opens. */
export function LongList<Item>({ label, items, selected = -1, inheritsFocus, hrefOf, children }: Props<Item>): VNode {
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const [view, setView] = useState({ top: 0, rows: 0 });
  const [wanted, setCursor] = useState(0);
  const cursor = Math.min(wanted, items.length - 1);

  const measure = (): void => {
    const { scrollTop = 0, clientHeight = 0 } = box.current ?? {};
    setView({ top: Math.floor(scrollTop / ROW_HEIGHT), rows: Math.ceil(clientHeight / ROW_HEIGHT) });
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
    if (box.current) observer.observe(box.current);
    if (inheritsFocus && document.activeElement === document.body) box.current?.focus();
    measure();
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => void (selected >= 0 && moveTo(selected)), [selected]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const page = Math.max(1, view.rows - 1);
    const steps: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const [step, item] = [steps[event.key], items[cursor]];
    const href = event.key === "Enter" && item && hrefOf(item);
    if (step) moveTo(cursor + step);
    else if (href) navigate(href);
    else return;
    event.preventDefault();
  };

  const first = Math.max(0, view.top - SPARE_ROWS);
  return (
    <div
      ref={box}
      class="long-list"
      role="listbox"
      tabIndex={0}
      aria-label={label}
      aria-activedescendant={`${id}-${cursor}`}
      onScroll={measure}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: `${items.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {items.slice(first, view.top + view.rows + SPARE_ROWS).map((item, offset) => {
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
