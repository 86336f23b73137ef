/** The index of the last of the ascending `values` that is not above `value`. */
export function lastAtOrBelow(values: ArrayLike<number>, value: number): number {
  let [low, high] = [0, values.length];
  while (high - low > 1) {
    const middle = (low + high) >>> 1;
    if ((values[middle] as number) <= value) low = middle;
    else high = middle;
  }
  return low;
}
