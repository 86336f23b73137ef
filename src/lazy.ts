/** Remembers what `load` gives. Even for a module that is loaded already, `import()` takes a tenth of a millisecond. */
export function lazy<Value>(load: () => Value): () => Value {
  let value: Value | undefined;
  return () => (value ??= load());
}
