import { DamageError } from "../../base/errors.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Database } from "../../base/sqlite.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import { type Harm, type HarmedChunks, HARMS } from "./harmed_chunks.ts";

export interface FileHarm {
  /** The gravest among the chunks that have no replacement, or among all if each has one. */
  harm: Harm;
  /** Whether a replacement was found for each of its harmed chunks. */
  repairable: boolean;
}

function gravity({ harm, repairable }: FileHarm): number {
  return HARMS.indexOf(harm) + (repairable ? 0 : HARMS.length);
}

/** Tells what harmed chunks mean for one file or listing. Content with a chunk list that proves sound is read once. */
export class FileHarms {
  /** It keeps a table of its own in `database`. */
  constructor(
    private readonly database: Database,
    private readonly trees: TreeReader,
    private readonly harmed: HarmedChunks,
  ) {
    database.exec("CREATE TABLE soundContent (id TEXT PRIMARY KEY) WITHOUT ROWID");
  }

  async harmTo(entry: Entry): Promise<FileHarm | undefined> {
    const { content } = entry;
    if (!content) return undefined;
    const hasList = content.depth > 0;
    if (hasList && this.database.get("SELECT 1 FROM soundContent WHERE id = ?", content.id)) return undefined;
    let worst: FileHarm | undefined;
    const weigh = (id: ChunkId | undefined): void => {
      const chunk = id && this.harmed.get(id);
      const found = chunk && { harm: chunk.harm, repairable: chunk.found };
      if (found && (!worst || gravity(found) > gravity(worst))) worst = found;
    };
    try {
      for await (const pieces of this.trees.pieces(entry, weigh)) for (const { id } of pieces) weigh(id);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    if (hasList && !worst) this.database.run("INSERT OR IGNORE INTO soundContent VALUES (?)", content.id);
    return worst;
  }
}
