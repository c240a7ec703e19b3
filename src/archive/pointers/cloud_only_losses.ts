import { shortId } from "../../format/ids.ts";
import type { Database } from "../../base/sqlite.ts";
import type { Difference } from "../../repository/tree/tree_diff.ts";
import type { Pass } from "../pass.ts";

const SCHEMA = `
  CREATE TABLE departed (path TEXT, content TEXT, replaced INTEGER);
  CREATE TABLE arrived (content TEXT PRIMARY KEY) WITHOUT ROWID;
`;

/** Names the cloud-only files that the last snapshot had and this one has under no name. */
export class CloudOnlyLosses implements Disposable {
  readonly #database?: Database;

  constructor(private readonly pass: Pass) {
    if (pass.run.parent?.counts.cloudOnly) this.#database = pass.repository.local.scratch(SCHEMA);
  }

  see({ path, change, before, after }: Difference): void {
    if (!this.#database || change === "metadataOnly") return;
    if (after) this.#database.run("INSERT OR IGNORE INTO arrived VALUES (?)", after.entry.content?.id ?? "");
    if (!before?.entry.cloudOnly) return;
    const row = [JSON.stringify(path), before.entry.content?.id ?? "", Number(after !== undefined)];
    this.#database.run("INSERT INTO departed VALUES (?, ?, ?)", ...row);
  }

  report(): void {
    const { run } = this.pass;
    const lost = this.#database?.iterate<{ path: string; replaced: number }>(
      "SELECT path, replaced FROM departed WHERE content NOT IN arrived",
    );
    for (const { path, replaced } of lost ?? []) {
      const cause = replaced
        ? "another file has taken its name"
        : "its pointer was deleted, excluded or displaced";
      run.warn(
        `${JSON.parse(path)} was only in the repository, and is not in this snapshot: ${cause}. ` +
          `Snapshot ${shortId(run.parent!.id)} is the last that holds it.`,
      );
    }
  }

  [Symbol.dispose](): void {
    this.#database?.close();
  }
}
