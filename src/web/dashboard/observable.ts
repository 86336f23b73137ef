import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside any component. */
export class Observable<Value> {
  readonly #watchers = new Set<(value: Value) => void>();

  constructor(public value: Value) {}

  set(value: Value): void {
    this.value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  changed(): Promise<void> {
    return new Promise((resolve) => {
      const watcher = (): void => {
        this.#watchers.delete(watcher);
        resolve();
      };
      this.#watchers.add(watcher);
    });
  }

  /** A hook: the component is drawn again whenever the value changes. */
  use(): Value {
    const [, watcher] = useState(this.value);
    useLayoutEffect(() => {
      this.#watchers.add(watcher);
      return () => void this.#watchers.delete(watcher);
    }, []);
    return this.value;
  }
}
