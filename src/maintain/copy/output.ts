// The destination's writer. New packs keep the group, the size and the compression of those that they come from.
import type { GroupId, PackName } from "../../format/ids.ts";
import type { PackSettings } from "../../format/table_of_contents.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import type { View } from "../../repository/repository.ts";
import type { PackInput } from "../../repository/write/chunk_stream.ts";
import {
  DEFAULT_COMPRESSION,
  DEFAULT_PACK_SIZE,
  type WriteOptions,
  writePacks,
} from "../../repository/write/write_packs.ts";

const MOST_LABELS = 10_000;

type KeptSettings = Omit<PackSettings, "parity">;

export class CopyWriter implements AsyncDisposable {
  readonly #labels = new Map<PackName, { group?: GroupId; settings: KeptSettings }>();
  #settings?: KeptSettings;
  #writer?: WritableStreamDefaultWriter<PackInput>;

  constructor(
    private readonly source: View,
    private readonly destination: View,
    private readonly options: WriteOptions,
  ) {}

  /** Returns the group of a pack of the source. A writer that starts next takes that pack's settings. */
  groupOf(pack: Pack | undefined): GroupId | undefined {
    if (!pack) return undefined;
    const { group, settings } = this.#labelOf(pack);
    if (!this.#writer) this.#settings = settings;
    return group;
  }

  /** As `groupOf`, before much of that pack is written: the open packs end if their settings differ. */
  async enter(pack: Pack): Promise<GroupId | undefined> {
    if (JSON.stringify(this.#labelOf(pack).settings) !== JSON.stringify(this.#settings)) await this.flush();
    return this.groupOf(pack);
  }

  write(input: PackInput): Promise<void> {
    const writer = this.#writer ??= writePacks(this.destination, { ...this.options, ...this.#settings })
      .getWriter();
    // A write after the stream has failed may only say that it is closed.
    return writer.write(input).catch(() => writer.closed);
  }

  /** Resolves once all that was written is durable, and in the destination's index. */
  async flush(): Promise<void> {
    const writer = this.#writer;
    this.#writer = undefined;
    await writer?.close().catch(() => writer.closed);
  }

  /** Drops the unfinished packs. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#writer?.abort();
  }

  #labelOf({ name }: Pack): { group?: GroupId; settings: KeptSettings } {
    if (this.#labels.size > MOST_LABELS) this.#labels.clear();
    return this.#labels.getOrInsertComputed(name, () => {
      const table = this.source.index.tableView(name);
      const { compression = DEFAULT_COMPRESSION, packSize = DEFAULT_PACK_SIZE } = table?.settings ?? {};
      return { group: table?.group, settings: { compression, packSize } };
    });
  }
}
