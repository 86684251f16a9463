/** A number of nodes, or a percentage of them. */
export const PORTION = /^(\d+|(100|\d{1,2})%)$/;

export function portionOf(portion: string, total: number, round: (n: number) => number): number {
  const amount = parseInt(portion, 10);
  return portion.endsWith('%') ? round((total * amount) / 100) : amount;
}
