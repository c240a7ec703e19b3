// The names that a restore makes up. Each stands in the folder of the path that it is made for.
import { hash } from "node:crypto";
import { baseName, childPath, nameToBytes, parentPath, type RelativePath } from "../files/names.ts";
import { shortId } from "../format/ids.ts";

const MAX_NAME_BYTES = 255;

function digest(text: string, length: number): string {
  return hash("sha256", nameToBytes(text), "hex").slice(0, length);
}

/** `token` is the marker's, so that a rerun knows its own temporary files from all else. */
export function temporaryName(token: string, key: string): string {
  return `.firn-${token}-${digest(key, 16)}.tmp`;
}

export function isTemporaryName(token: string, name: string): boolean {
  return name.startsWith(`.firn-${token}-`) && name.endsWith(".tmp");
}

/** The name of a restore's `Target.staging` folder. */
export function stagingName(token: string): string {
  return `firn-staging-${token}`;
}

export function isStaged(local: string): boolean {
  return /\/firn-staging-[0-9a-f]{12}\/[^/]+$/.test(local);
}

/** Such as `report.restored-1a2b3c4d.txt`, and `report.restored-1a2b3c4d-2.txt` at the second attempt. */
export function sidePath(
  path: RelativePath,
  role: "restored" | "replaced",
  snapshotId: string,
  attempt: number,
): RelativePath {
  const name = baseName(path);
  const extension = /(?<=.)\.\w{1,8}$/.exec(name)?.[0] ?? "";
  const stem = [...name.slice(0, name.length - extension.length)];
  let end = `.${role}-${shortId(snapshotId)}${attempt > 1 ? `-${attempt}` : ""}${extension}`;
  const fits = (): boolean => nameToBytes(stem.join("") + end).length <= MAX_NAME_BYTES;
  // Long names that differ only in what is cut off must stay apart.
  if (!fits()) end = `~${digest(name, 8)}${end}`;
  while (!fits()) stem.pop();
  return childPath(parentPath(path), stem.join("") + end);
}
