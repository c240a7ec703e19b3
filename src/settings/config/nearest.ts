/** Edits of one character, where swapping two neighbours counts as one. */
function distance(a: string, b: string): number {
  const rows = Array.from({ length: a.length + 1 }, (_, i) => [i]);
  for (let j = 1; j <= b.length; j++) {
    rows[0][j] = j;
    for (let i = 1; i <= a.length; i++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] && i > 1 && j > 1;
      rows[i][j] = Math.min(
        rows[i - 1][j] + 1,
        rows[i][j - 1] + 1,
        rows[i - 1][j - 1] + Number(a[i - 1] !== b[j - 1]),
        swapped ? rows[i - 2][j - 2] + 1 : Infinity,
      );
    }
  }
  return rows[a.length][b.length];
}

function letters(text: string): string {
  return text.slice(0, 64).toLowerCase().replace(/[\s_-]/g, "");
}

/** The candidate that `written` most likely stands for, if one is close. */
export function nearest(written: string, candidates: Iterable<string>): string | undefined {
  const word = letters(written);
  const allowed = Math.max(1, Math.floor(word.length / 3));
  let best: { candidate?: string; cost: number } = { cost: allowed + 1 };
  for (const candidate of candidates) {
    const other = letters(candidate);
    const start = Math.max(4, Math.ceil(Math.min(word.length, other.length) * 2 / 3));
    const sharesStart = word.slice(0, start) === other.slice(0, start);
    const cost = Math.min(distance(word, other), sharesStart ? allowed + 0.5 : Infinity);
    if (cost < best.cost) best = { candidate, cost };
  }
  return best.candidate;
}

/** A sentence to append to a complaint, or nothing. */
export function didYouMean(candidate: string | undefined): string {
  return candidate === undefined ? "" : ` Did you mean "${candidate}"?`;
}
