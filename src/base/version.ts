const VERSION = /^v?(\d+\.\d+\.\d+)(?:-([0-9a-z.-]+))?$/i;

/** Takes `1.2.0`, `v1.2.0` and `1.2.0-rc.1`, and gives the version without its `v`. */
export function parseVersion(text: string): string | undefined {
  return VERSION.test(text.trim()) ? text.trim().replace(/^v/i, "") : undefined;
}

/** Negative if `a` is older than `b`. A pre-release is older than its release. */
export function compareVersions(a: string, b: string): number {
  const [[, coreA, preA], [, coreB, preB]] = [VERSION.exec(a)!, VERSION.exec(b)!];
  const { compare } = new Intl.Collator("en", { numeric: true });
  return compare(coreA, coreB) || (preA && preB ? compare(preA, preB) : Number(!preA) - Number(!preB));
}
