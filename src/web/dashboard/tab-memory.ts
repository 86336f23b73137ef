/** Values that outlast a reload, and end with the tab. */
export class TabMemory<Value> {
  constructor(readonly kind: string) {}

  get(key: string): Value | undefined {
    return JSON.parse(sessionStorage.getItem(`${this.kind}:${key}`) ?? "null") ?? undefined;
  }

  set(key: string, value: Value): void {
    sessionStorage.setItem(`${this.kind}:${key}`, JSON.stringify(value));
  }

  delete(key: string): void {
    sessionStorage.removeItem(`${this.kind}:${key}`);
  }
}
